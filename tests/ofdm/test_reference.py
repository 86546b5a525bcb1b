"""Compares the float reference with a direct implementation of the wire format in docs/transmitter.md."""

import numpy as np
import pytest

from owc_embed.ofdm import qam
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.scrambler import generate_keystream
from tests.links import create_config


def generate_xorshift(word):
    while True:
        word ^= (word << 13) % 2**32
        word ^= word >> 17
        word ^= (word << 5) % 2**32
        yield word


def compute_level(bits):
    position = 0
    for bit in reversed(bits):
        position = 2 * position + (bit ^ position % 2)
    return 2 * position + 1 - 2 ** len(bits)


def compute_point(bits):
    i = bits[: (len(bits) + 1) // 2]
    q = bits[(len(bits) + 1) // 2 :]
    return complex(compute_level(i), compute_level(q)) / ((4 ** len(i) + 4 ** len(q) - 2) / 3) ** 0.5


def compute_training_point(number):
    return compute_point([1, 1]) * (-1) ** bin(number & number >> 1).count("1")


def compute_waveform(points, gains):
    n = np.arange(-5, 64)
    signal = sum(gains[k] * (value * np.exp(2j * np.pi * k * n / 64)).real for k, value in points.items())
    signal *= (2 / sum(gains[k] ** 2 for k in points)) ** 0.5
    return np.clip((signal + 1.5) / 4 * 1024, 0, 1023)


@pytest.mark.parametrize("scramble", [False, True])
@pytest.mark.parametrize("size", [*range(2, 11), None])
def test_a_frame_follows_the_wire_format(size, scramble):
    pilots = (3, 11, 19, 27)
    gains = {k: 1 + k / 10 for k in range(1, 32)}
    sizes = {k: size or 1 + k % 10 for k in range(2, 31) if k not in pilots}
    link = {"fft": 64, "cyclic_prefix": 5, "dac_bits": 10, "bias": 1.5, "full_scale": 4, "preamble": 1}
    link |= {"pilots": pilots, "gains": gains, "unused": [1, 31], "scramble": scramble, "scrambler_seed": 7}
    reference = FloatTransmitter(create_config(**link, **({"qam": 2**size} if size else {"bits": sizes})))
    payload = np.random.default_rng(0).integers(0, 256, (3, sum(sizes.values()) // 8))

    fixed = {k: compute_training_point(number) for number, k in enumerate(pilots)}
    words = generate_xorshift(7 * scramble)
    expected = [compute_waveform(fixed | {k: compute_training_point(k) for k in sizes}, gains)]
    for row in payload.tolist():
        payload_bits = [byte >> bit_index & 1 for byte in [*row, 0] for bit_index in range(8)][: sum(sizes.values())]
        key = [
            word >> bit_index & 1 for _, word in zip(payload_bits[::32], words, strict=False) for bit_index in range(32)
        ]
        bits = (a ^ b for a, b in zip(payload_bits, key, strict=False))
        data = {k: compute_point([next(bits) for _ in range(count)]) for k, count in sizes.items()}
        expected.append(compute_waveform(fixed | data, gains))
    np.testing.assert_allclose(reference.frame(payload), np.concatenate(expected), atol=1e-8)
    assert reference.clipped == np.isin(np.array(expected)[:, 5:], (0, 1023)).sum() > 0


def test_the_keystream_continues_across_its_blocks():
    words = generate_xorshift(2463534242)
    assert generate_keystream(2463534242, 5000).tolist() == [next(words) for _ in range(5000)]


@pytest.mark.parametrize("bits", range(1, 11))
def test_neighbouring_points_differ_in_one_bit(bits):
    first, second = np.nonzero(np.abs(qam.compute_grid(bits) - qam.compute_grid(bits)[:, None]) <= 2)
    assert set(np.bitwise_count(first ^ second).tolist()) == {0, 1}
