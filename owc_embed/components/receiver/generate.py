"""Generates NAME.h and NAME.c from a receiver's plan."""

from enum import IntEnum
from itertools import groupby

import numpy as np

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.templates import render_c_template
from owc_embed.ofdm.coding import CODES, count_coded_bits
from owc_embed.ofdm.coding.frames import REED_SOLOMON
from owc_embed.ofdm.coding.tables import create_coding_tables
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet import fixed_point, integer_model
from owc_embed.ofdm.packet.detector import PEAK_DELAY_BLOCKS, DetectorPlan
from owc_embed.ofdm.packet.format import (
    CRC_BYTES,
    HEADER_BITS,
    PacketFormat,
    compute_interleaver_stride,
    is_convolutional,
)
from owc_embed.ofdm.packet.receiver import CRC_RESIDUE, REPEAT_CREDIT, REPEAT_PENALTY
from owc_embed.ofdm.packet.receiver_plan import ReceiverPlan, plan_receiver
from owc_embed.ofdm.qam import MAX_BITS

_FRAME_SLACK_BYTES = 3  # rows are appended in whole words


class _CarrierFlags(IntEnum):
    BIN_MASK = 0x0FFF
    HAS_NEIGHBOUR = 0x2000
    IS_PILOT = 0x4000
    IS_NEGATIVE = 0x8000


def describe_receiver(packet_format: PacketFormat) -> str:
    config = packet_format.config
    return (
        f"a DCO-OFDM packet receiver with {len(config.data_carriers):,} data carriers, "
        f"{config.cyclic_prefix} + {config.fft} samples a symbol, and payloads of up to "
        f"{packet_format.options.max_bytes:,} bytes"
    )


def generate_receiver_c(link: LinkConfig, options: CodegenOptions) -> dict[str, str]:
    packet_format = PacketFormat.from_link(link)
    plan = plan_receiver(packet_format)
    fixed = fixed_point.plan_fixed_point(plan)
    config = link.transmitter
    # Without packed arithmetic, unrolling costs more in register spills than it saves in branches.
    unroll = 4 if options.for_speed and options.cpu.has_dsp else 1
    unrolled_bits = [order.bit_length() - 1 for order in config.qam if options.for_speed]
    word_carriers = [32 // bits for bits in unrolled_bits if unroll > 1 and 32 % bits == 0]
    quarter_turn = 1 << fixed_point.SINE_BITS - 2
    values = {
        "summary": describe_receiver(packet_format),
        "config": config,
        "format": packet_format,
        "plan": plan,
        "detector": plan.detector,
        "fixed": fixed,
        "fft": fixed.fft,
        "constants": fixed_point,
        "model": integer_model,
        "adc_bits": link.receiver.adc_bits,
        "unroll": unroll,
        "unrolled_bits": unrolled_bits,
        "peak_delay_blocks": PEAK_DELAY_BLOCKS,
        "mirror_samples": plan.detector.block_samples + plan.detector.lag,
        "sign_offsets": _list_sign_offsets(plan.detector, 8 * unroll),
        "flicker_weights": np.tile(fixed.flicker_weights, max(1, plan.detector.block_samples // plan.flicker_period)),
        "phasors": np.column_stack([fixed_point.SINES[quarter_turn:], fixed_point.SINES[:-quarter_turn]])[
            : 2 * quarter_turn
        ],
        "repeat_credit": REPEAT_CREDIT,
        "repeat_penalty": REPEAT_PENALTY,
        "header_bits": HEADER_BITS,
        "header_phases": fixed_point.QPSK_PHASES + (1 << 31 - fixed_point.SINE_BITS),
        **_collect_carrier_variables(plan, max(word_carriers, default=1)),
        **_collect_frame_variables(packet_format),
    }
    return {
        f"{options.name}.h": render_c_template("receiver/header.h.j2", options, **values),
        f"{options.name}.c": render_c_template("receiver/source.c.j2", options, **values),
    }


def _list_sign_offsets(detector: DetectorPlan, max_count: int) -> list[int]:
    """Returns the samples of one loop iteration, ordered so that consecutive differences share an operand."""
    offsets = range(0, detector.block_samples, detector.stride)[:max_count]
    return sorted(offsets, key=lambda offset: offset % detector.lag)


def _collect_carrier_variables(plan: ReceiverPlan, run_multiple: int) -> dict[str, object]:
    """The slicer rounds each run of data carriers up to a multiple of `run_multiple`."""
    config = plan.format.config
    carriers = plan.format.carriers
    flags = (
        _CarrierFlags.HAS_NEIGHBOUR * plan.has_lower_neighbour
        | _CarrierFlags.IS_PILOT * plan.is_pilot
        | _CarrierFlags.IS_NEGATIVE * (plan.training_values == 0)
    )
    indices = np.flatnonzero(~plan.is_pilot).tolist()
    bits = config.bits or (0,) * len(indices)
    runs = []
    for _, group in groupby(range(len(indices)), lambda i: (config.data_carriers[i] - i, bits[i])):
        first, *rest = group
        run = (config.data_carriers[first], indices[first], 1 + len(rest))
        runs.append((*run, bits[first]) if config.bits else run)
    first_bins, first_indices, counts = np.transpose(runs)[:3]
    rounded_counts = counts + -counts % run_multiple
    return {
        "sliced_bin_end": int(np.max(first_bins + rounded_counts)),
        "sliced_index_end": int(np.max(first_indices + rounded_counts)),
        "carrier_count": len(carriers),
        "carrier_flags": _CarrierFlags,
        "carrier_entries": carriers | flags,
        "pilot_indices": np.flatnonzero(plan.is_pilot),
        "runs": runs,
        "last_header_index": indices[plan.format.header_carriers - 1],
        "has_gains": bool(np.any(plan.inverse_gains != 1)),
    }


def _collect_frame_variables(packet_format: PacketFormat) -> dict[str, object]:
    """The lists are indexed by the header's bits per carrier."""
    config = packet_format.config
    codes = packet_format.list_decodable_codes()
    size = 1 if config.bits else MAX_BITS + 1
    row_bytes = [0] * size
    keystream_words = [0] * size
    strides = [0] * size
    for order in packet_format.list_qam_orders():
        bits = order.bit_length() - 1 if order else 0
        row_bytes[bits] = config.count_payload_bytes(order)
        keystream_words[bits] = packet_format.count_keystream_words(order)
        strides[bits] = compute_interleaver_stride(8 * row_bytes[bits])
    stored_code = REED_SOLOMON if REED_SOLOMON in codes else "none"
    return {
        "coding": create_coding_tables(),
        "crc_residue": CRC_RESIDUE,
        "supported_codes": sum(1 << CODES.index(code) for code in codes),
        "has_reed_solomon": REED_SOLOMON in codes,
        "has_viterbi": any(map(is_convolutional, codes)),
        "row_bytes": row_bytes,
        "keystream_words": keystream_words,
        "interleaver_strides": strides,
        "soft_value_count": 32 * max(keystream_words),
        "frame_bytes": count_coded_bits(stored_code, packet_format.options.max_bytes + CRC_BYTES) // 8
        + _FRAME_SLACK_BYTES,
    }
