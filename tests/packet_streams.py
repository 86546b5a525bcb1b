"""Links with packets, their simulated ADC streams, and cached receivers."""

from dataclasses import replace
from functools import cache

import numpy as np

from owc_embed.components.receiver.compiled import CompiledReceiver
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.transmitter import PacketTransmitter

_ALL_DECODERS = {"fec": ["none", "conv-1/2", "rs-255-239"]}
LINKS = {
    name: load_link(tables)
    for name, tables in {
        "default": {"fft": 256, "qam": 16, "bias": 4, "packet": _ALL_DECODERS},
        "large": {"fft": 1024, "qam": [16, 4, 256], "packet": {"fec": "none", "max_bytes": 20000}},
        "small": {"fft": 64, "qam": [4, 32], "cyclic_prefix": 7, "bias": 5, "packet": _ALL_DECODERS},
        "loaded": {
            "fft": 128,
            "bits": {"1-20": 7, "21-30": 10, "34-50": 3, "51-63": 1},
            "gains": {"1-5": 0.2, "21-30": 2.5},
            "cyclic_prefix": 100,
            "bias": 5,
            "packet": {"fec": ["conv-3/4", "rs-255-239"], "max_bytes": 300},
            "receiver": {"adc_bits": 16},
        },
    }.items()
}


@cache
def _compile_receiver(name):
    return CompiledReceiver(LINKS[name])


def get_receiver(name):
    receiver = _compile_receiver(name)
    receiver.reset()
    return receiver


def create_packets(link, count, byte_count, **settings):
    """Returns random payloads, and the DAC codes of each."""
    generator = np.random.default_rng(byte_count)
    payloads = [generator.bytes(byte_count) for _ in range(count)]
    return payloads, [PacketTransmitter(link).transmit(payload, **settings) for payload in payloads]


def capture_stream(link, parts, snr_db=30, taps=None, **settings):
    """Returns the ADC codes of the DAC codes in `parts`, followed by two idle symbols."""
    channel = Channel.from_settings({"sample_rate": 1e6, **settings})
    if taps:
        channel = replace(channel, taps=np.bincount(list(taps), list(taps.values())))
    codes = np.concatenate([*parts, PacketTransmitter(link).generate_idle_symbols(2)])
    return channel.capture_codes(codes, link.transmitter, snr_db, link.receiver.adc_bits)


def list_payloads(events):
    return [event.payload for event in events if event.fate == "ok"]
