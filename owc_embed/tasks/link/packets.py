"""Simulates the packet error rate and the goodput of the generated C transmitter and receiver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from owc_embed.common.parallel import ProgressCallback
from owc_embed.components.receiver.compiled import CompiledReceiver
from owc_embed.components.transmitter.packets.compiled import CompiledPacketTransmitter
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.format import PacketHeader
from owc_embed.ofdm.simulation.sweep import Sweep
from owc_embed.tasks.link.results import TARGET_PER, PacketCurve, PacketResults

_MIN_PACKETS = 20
_BATCH_SAMPLES = 1 << 20
_IDLE_SYMBOLS = 4  # before and after a batch
_SNR_STEP_DB = 0.5
_SNR_OFFSETS_DB = (-20, 6)  # of the default grid, from the operating SNR
_SATURATED_POINTS = 2  # consecutive points at which no packet arrives, below which the default grid ends


@dataclass
class _PacketCounts:
    delivered: int = 0
    corrupt: int = 0  # delivered with a payload that was not sent


def simulate_packets(
    link: LinkConfig, channel: Channel, sweep: Sweep, progress: ProgressCallback | None
) -> PacketResults:
    """Sends consecutive packets of `max_bytes` with each code, in about as many samples as `sweep` has per point."""
    transmitter = CompiledPacketTransmitter(link)
    receiver = CompiledReceiver(link)
    options = transmitter.format.options
    low, high = (round(sweep.operating_snr_db) + offset for offset in _SNR_OFFSETS_DB)
    snrs_db = sweep.snr_db if sweep.has_user_snrs else np.arange(low, high + _SNR_STEP_DB, _SNR_STEP_DB).tolist()
    curves = []
    for index, fec in enumerate(options.fec):
        if progress:
            progress("Sending packets", index, len(options.fec))
        symbol_count = transmitter.format.count_symbols(
            PacketHeader(options.max_bytes, link.transmitter.first_qam, fec)
        )
        packet_samples = symbol_count * link.transmitter.symbol_samples
        packet_count = max(math.ceil(sweep.frame_count * sweep.frame_symbols / symbol_count), _MIN_PACKETS)
        counts = {snr_db: _PacketCounts() for snr_db in snrs_db}
        for batch in batched(range(packet_count), max(_BATCH_SAMPLES // packet_samples, _MIN_PACKETS), strict=False):
            generator = np.random.default_rng([sweep.seed, batch[0]])
            payloads = [generator.bytes(options.max_bytes) for _ in batch]
            idle = transmitter.generate_idle_symbols(_IDLE_SYMBOLS)
            codes = np.concatenate([idle, *(transmitter.transmit(payload, fec) for payload in payloads), idle])
            signal, _ = channel.propagate_modulation(codes, link.transmitter)
            noise = generator.standard_normal(len(signal))
            sent = set(payloads)
            saturated_count = 0
            for snr_db in sorted(counts, reverse=True):
                if saturated_count >= _SATURATED_POINTS and batch[0] == 0 and not sweep.has_user_snrs:
                    del counts[snr_db]
                    continue
                samples = signal + compute_noise_std(link.transmitter, snr_db) * noise
                receiver.reset()
                events = receiver.receive(channel.quantize_samples(samples, link.receiver.adc_bits))
                matches = [event.payload in sent for event in events if event.fate == "ok"]
                counts[snr_db].delivered += matches.count(True)
                counts[snr_db].corrupt += matches.count(False)
                saturated_count = 0 if any(matches) else saturated_count + 1
        curves.append(_summarize_counts(fec, counts, packet_count, 8 * options.max_bytes / packet_samples))
    return PacketResults(byte_count=options.max_bytes, curves=curves)


def _summarize_counts(
    fec: str, counts: dict[float, _PacketCounts], packet_count: int, bits_per_sample: float
) -> PacketCurve:
    delivery_rates = [each.delivered / packet_count for each in counts.values()]
    error_rates = [1 - rate for rate in delivery_rates]
    return PacketCurve(
        fec=fec,
        packet_count=packet_count,
        corrupt_packets=sum(each.corrupt for each in counts.values()),
        required_snr_db=_find_per_crossing(list(counts), error_rates),
        snr_db=list(counts),
        packet_error_rate=error_rates,
        goodput_bits_per_sample=[bits_per_sample * rate for rate in delivery_rates],
    )


def _find_per_crossing(snrs_db: Sequence[float], error_rates: Sequence[float]) -> float | None:
    """Interpolates the SNR above which `error_rates` stay within TARGET_PER, if two points bracket it."""
    last = max((index for index, rate in enumerate(error_rates) if rate > TARGET_PER), default=None)
    if last is None or last == len(snrs_db) - 1:
        return None
    return float(np.interp(TARGET_PER, [error_rates[last + 1], error_rates[last]], [snrs_db[last + 1], snrs_db[last]]))
