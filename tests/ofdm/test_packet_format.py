"""The wire format, against a decoder written from docs/packets.md alone."""

import math
import zlib
from itertools import count

import numpy as np
import pytest

from owc_embed import OwcError
from owc_embed.ofdm.coding import encode_frame
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from tests.packet_streams import LINKS


def get_rudin_shapiro_sign(n):
    text = f"{n:b}"
    return (-1) ** sum(text[i : i + 2] == "11" for i in range(len(text)))


def iterate_scrambler_words(x=0x9E3779B9):
    while True:
        x ^= x << 13 & 0xFFFFFFFF
        x ^= x >> 17
        x ^= x << 5 & 0xFFFFFFFF
        yield x


def read_row(points, axis_bits, words):
    levels = np.column_stack([points.real, points.imag]).ravel() * math.sqrt(2 * (4**axis_bits - 1) / 3)
    positions = np.rint((levels + 2**axis_bits - 1) / 2).astype(int)
    bits = ((positions ^ positions >> 1)[:, None] >> np.arange(axis_bits) & 1).ravel()
    key = [word >> bit & 1 for word in [next(words) for _ in range(-(-len(bits) // 32))] for bit in range(32)]
    return (bits ^ key[: len(bits)])[: len(bits) // 8 * 8]


@pytest.mark.parametrize(("fec", "identifier"), [("none", 0), ("rs-255-239", 1), ("conv-2/3", 3)])
def test_a_packet_follows_the_documented_format(fec, identifier):
    payload = bytes(range(200))
    symbols = PacketTransmitter(LINKS["default"]).transmit(payload, fec).reshape(-1, 272).astype(float)
    assert np.array_equal(symbols[:, :16], symbols[:, -16:])
    used = list(range(5, 103))
    pilots = [used[(2 * i + 1) * 98 // 12] for i in range(6)]
    data = [carrier for carrier in used if carrier not in pilots]
    spectra = np.fft.rfft(symbols[:, 16:]) / (409.6 * 256 / math.sqrt(2 * 98))
    point = (1 + 1j) / math.sqrt(2)
    assert np.abs(np.delete(spectra, [0, *used], axis=1)).max() < 0.02
    assert np.abs(spectra[:, pilots] - [get_rudin_shapiro_sign(i) * point for i in range(6)]).max() < 0.02
    training = np.array([get_rudin_shapiro_sign(carrier) * point for carrier in data])
    assert np.abs(spectra[:2, data] - [-training, training]).max() < 0.02

    words = iterate_scrambler_words()
    fields = bytes([200, 0, identifier << 4 | 4])
    header = fields + zlib.crc32(fields).to_bytes(4, "little")[:2]
    header_bits = np.concatenate([read_row(points, 1, words) for points in spectra[2:4, data]])
    doubled = np.unpackbits(np.frombuffer(header, np.uint8), bitorder="little").repeat(2)
    assert np.array_equal(header_bits, np.resize(doubled, 2 * 184))

    stride = next(s for s in count(49 * 368 // 128) if math.gcd(s, 368) == 1) if identifier > 1 else 1
    bits = np.concatenate([read_row(points, 2, words)[np.arange(368) * stride % 368] for points in spectra[4:, data]])
    expected = encode_frame(fec, payload + zlib.crc32(payload).to_bytes(4, "little"))
    assert np.array_equal(bits, np.pad(expected, (0, -len(expected) % 368)))


@pytest.mark.parametrize("name", LINKS)
def test_integer_codes_stay_within_the_bound_of_the_float_ones(name):
    transmitter = PacketTransmitter(LINKS[name])
    codes = transmitter.transmit(bytes(250))
    expected = PacketTransmitter(LINKS[name], FloatTransmitter).transmit(bytes(250))
    assert np.abs(codes - expected).max() <= transmitter.modulator.plan.error_bound
    assert abs(transmitter.generate_idle_symbols(1) - codes.mean()).max() < 0.01 * codes.mean()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"packet": {"fec": "ldpc"}}, "packet.fec must be one of none"),
        ({"packet": {"fec": []}}, "packet.fec"),
        ({"packet": {"max_bytes": 65536}}, "packet.max_bytes"),
        ({"receiver": {"adc_bits": 17}}, "receiver.adc_bits"),
        ({"scramble": False}, "scramble = true"),
        ({"bias": "energy"}, "adaptive bias"),
        ({"pilots": [1, 9]}, "avoid carrier 1"),
        ({"unused": "12-127"}, "at least 16 used carriers"),
        ({"pilots": "5-100/2"}, "4 for each pilot"),
        ({"unused": "2-126/2"}, "directly follow"),
    ],
)
def test_invalid_settings_are_named(settings, message):
    with pytest.raises(OwcError, match=message):
        load_link({"fft": 256, "qam": 16, "packet": {}, **settings})


def test_transmit_rejects_what_the_header_cannot_describe():
    transmitter = PacketTransmitter(LINKS["loaded"])
    for arguments, message in [((bytes(301),), "max_bytes"), ((b"", "turbo"), "fec"), ((b"", None, 16), "bits")]:
        with pytest.raises(OwcError, match=message):
            transmitter.transmit(*arguments)
    with pytest.raises(OwcError, match=r"no \[packet\] table"):
        PacketTransmitter(load_link({"fft": 64, "qam": 4}))
