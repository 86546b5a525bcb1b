"""The SNR loss from fixed point and from channel estimation, at a BER of 1e-3 in simulated white noise."""

import argparse
from dataclasses import dataclass

import numpy as np

import owc_embed
from bench.report import format_upper_bound, print_header, print_row
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.demapper import Demapper
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.simulation.bit_errors import FrameGenerator, count_bit_errors, count_errors, find_ber_crossing
from owc_embed.ofdm.simulation.prediction import LinkTheory

ORDERS = (4, 16, 64, 256, 1024)
MAX_LOSS_DB = 0.1
_CHANNEL = Channel.from_settings({})


@dataclass(frozen=True)
class RequiredSnr:
    """In dB."""

    theory: float
    known_channel: float  # floating point, with the timing and the gain given to the receiver
    floating: float
    fixed: float


def measure_required_snr(
    order: int, bits: float, fft: int = 1024, bias: float = 5.0, symbols: int = 100
) -> RequiredSnr:
    """Uses a 12-bit DAC whose range is 10 standard deviations, in frames of `symbols` after 2 training symbols."""
    config = TransmitterConfig.from_settings({"fft": fft, "qam": order, "dac_bits": 12, "full_scale": 10, "bias": bias})
    frames = FrameGenerator(
        config, int(np.ceil(bits / (8 * symbols * config.count_payload_bytes(order)))), symbols, seed=0
    )
    theory = LinkTheory(config, _CHANNEL).compute_required_snr_db(bias) or np.nan
    snrs = [theory - 0.3, theory + 0.3, theory + 1.5]
    errors = [_count_errors_with_known_channel(frames, snrs)]
    for kind in (FloatTransmitter, IntegerTransmitter):
        error_counts = count_errors(kind(config), _CHANNEL, frames, [(bias, snr) for snr in snrs])
        errors.append([error_counts[bias, snr].errors for snr in snrs])
    bers = np.divide(errors, frames.bit_count).tolist()
    return RequiredSnr(theory, *(find_ber_crossing(snrs, curve, frames.bit_count) or np.nan for curve in bers))


def _count_errors_with_known_channel(frames: FrameGenerator, snrs: list[float]) -> list[int]:
    config = frames.config
    errors = [0] * len(snrs)
    demapper = Demapper(config)
    carriers = list(config.data_carriers)
    gains = LinkTheory(config, _CHANNEL).compute_distortion(config.bias).alpha * config.amplitudes[carriers]
    for payload, rng in frames:
        clean = _CHANNEL.propagate(FloatTransmitter(config).frame(payload), config)
        noise = rng.standard_normal(len(clean))
        for index, snr in enumerate(snrs):
            symbols = (clean + compute_noise_std(config, snr) * noise).reshape(-1, config.symbol_samples)
            spectra = np.fft.rfft(symbols[config.preamble :, config.cyclic_prefix :], norm="forward")
            errors[index] += count_bit_errors(payload, demapper.demap_payload(spectra[:, carriers] / gains))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.link_quality")
    parser.add_argument("--bits", type=float, default=4e6, help="Bits per SNR point.")
    parser.add_argument("--fft", type=int, default=1024)
    parser.add_argument("--bias", type=float, default=5.0, help="In standard deviations, of a range of 10.")
    parser.add_argument("--symbols", type=int, default=100, help="Symbols per frame.")
    options = parser.parse_args()
    print_header(
        f"Simulated SNR for BER 1e-3, dB: FFT {options.fft}, 12-bit DAC, bias {options.bias:g} of 10, "
        f"frames of {options.symbols} symbols",
        ["QAM", "Theory", "Known channel", "Floating point", "Fixed point", "Receiver's loss", "Fixed-point loss"],
    )
    for order in ORDERS:
        snr = measure_required_snr(order, **vars(options))
        required = (f"{db:.2f}" for db in (snr.theory, snr.known_channel, snr.floating, snr.fixed))
        loss = format_upper_bound(snr.fixed - snr.floating, MAX_LOSS_DB, "z.3f")
        print_row([str(order), *required, f"{snr.floating - snr.known_channel:z.3f}", loss])
    print_header("The best bias for 1024-QAM, in standard deviations", ["Theory", "Fixed point"])
    study = owc_embed.simulate({"transmitter": {"fft": options.fft, "qam": 1024}})
    print_row([f"{study[kind]['best_bias']:.2f}" for kind in ("theory", "fixed")])


if __name__ == "__main__":
    main()
