"""Scrambler outputs that saturate the FFT and exercise the slow paths of the generated C."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm import qam
from owc_embed.ofdm.transmitter import Transmitter

_CONSTANTS = (0x00, 0xFF, 0x55, 0xAA, 0x0F, 0x33)
_REPEATS = (4, 8, 8, 16, 16, 32)  # periods per symbol, which concentrate its power in a few samples


def generate_stress_bytes(model: Transmitter) -> NDArray[np.uint8]:
    """Returns a row for each symbol: constant bytes, periodic bytes, and bytes that maximise one sample."""
    generator = np.random.default_rng(0)
    byte_count = model.payload_bytes
    fft = model.config.fft
    constant = [np.full(byte_count, value, np.uint8) for value in _CONSTANTS]
    periodic = [
        np.resize(generator.integers(0, 256, -(-byte_count // repeats), np.uint8), byte_count) for repeats in _REPEATS
    ]
    peaks = [generate_peak_bytes(model, fft // 7, 1), generate_peak_bytes(model, fft // 3, -1)]
    return np.vstack([*constant, *periodic, *peaks])


def generate_peak_bytes(model: Transmitter, sample_index: int, sign: int) -> NDArray[np.uint8]:
    """Returns the bytes that maximise `sign` times the sample at `sample_index`."""
    config = model.config
    carrier_bits = config.get_carrier_bits(model.qam)
    phasors = sign * np.exp(2j * np.pi * np.array(config.data_carriers) * sample_index / config.fft)
    values = np.zeros(len(carrier_bits), int)
    for bit_count in set(carrier_bits.tolist()):
        values[carrier_bits == bit_count] = (
            phasors[carrier_bits == bit_count, None] * qam.compute_grid(bit_count)
        ).real.argmax(axis=1)
    bits = (values[:, None] >> np.arange(qam.MAX_BITS) & 1)[np.arange(qam.MAX_BITS) < carrier_bits[:, None]]
    return np.packbits(bits, bitorder="little")[: model.payload_bytes]
