"""Generates NAME.h and NAME.c from a transmitter's plan."""

from itertools import groupby

import numpy as np

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.templates import render_c_template
from owc_embed.components.transmitter.c.adaptive import collect_adaptive_variables
from owc_embed.components.transmitter.c.mappers import Segment, plan_mapper
from owc_embed.components.transmitter.packets.plan import PacketPlan
from owc_embed.ofdm import qam
from owc_embed.ofdm.coding.tables import create_coding_tables
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.ofdm.plan import GAIN_SHIFT, FixedPointPlan

_ZEROS_PER_ITERATION = 4


def describe_transmitter(config: TransmitterConfig, packet_format: PacketFormat | None = None) -> str:
    constellation = f"{config.first_qam}-QAM" if config.qam else "loaded bits"
    bias = f", biased by {config.bias_rule.method}" if config.bias_rule else ""
    packets = f", in packets with fec {' or '.join(packet_format.options.fec)}" if packet_format else ""
    return (
        f"a DCO-OFDM transmitter with {constellation} on {len(config.data_carriers):,} carriers, "
        f"{config.cyclic_prefix} + {config.fft} samples of {config.dac_bits} bits{bias}{packets}"
    )


def generate_transmitter_c(
    plan: FixedPointPlan, options: CodegenOptions, packet_format: PacketFormat | None = None
) -> dict[str, str]:
    name = options.name
    for_speed = options.for_speed
    config = plan.config
    data = config.data_carriers
    mappers = _plan_mappers(config) if for_speed else {}
    levels, level_starts = _build_axis_tables(plan, bool(mappers))
    zero_runs, single_zeros = _group_unused_carriers(config)
    preamble = qam.generate_training_values(data)
    values = {
        "config": config,
        "plan": plan,
        "summary": describe_transmitter(config, packet_format),
        "fft": plan.fft,
        "gain_shift": GAIN_SHIFT,
        "max_bits": qam.MAX_BITS,
        "has_carrier_gaps": data[-1] - data[0] >= len(data),
        "data_gains": None if plan.gains is None else plan.gains[list(data)],
        "carrier_runs": [(len(list(run)), bits) for bits, run in groupby(config.bits or ()) if not mappers],
        "levels": levels,
        "level_starts": level_starts,
        "mappers": mappers,
        "table_bits": sorted(
            {field.bits for segments in mappers.values() for segment in segments for field in segment.fields}
        ),
        "zero_runs": zero_runs,
        "single_zeros": single_zeros,
        "preamble": np.packbits(preamble[:, None] >> np.arange(qam.QPSK_BITS) & 1, bitorder="little"),
        "code_pair": _format_code_pair(plan),
        # Without packed arithmetic, unrolling costs more in register spills than it saves in branches.
        "unroll": 4 if for_speed and options.cpu.has_dsp else 1,
        "packets": PacketPlan(packet_format) if packet_format else None,
        "coding": create_coding_tables() if packet_format else None,
        **collect_adaptive_variables(plan),
    }
    return {
        f"{name}.h": render_c_template("transmitter/header.h.j2", options, **values),
        f"{name}.c": render_c_template("transmitter/source.c.j2", options, **values),
    }


def _plan_mappers(config: TransmitterConfig) -> dict[int | None, list[Segment]]:
    """Returns the unrolled mappers by QAM order. The key None stands for the configured `bits`."""
    plans = {
        order: plan_mapper(config.get_carrier_bits(order).tolist(), config.count_payload_bytes(order))
        for order in config.qam or (None,)
    }
    return {order: segments for order, segments in plans.items() if segments}


def _build_axis_tables(plan: FixedPointPlan, has_mappers: bool) -> tuple[list[int], list[int]]:
    """Returns the general mapper's levels, and the index of the first level for each number of bits."""
    bits = plan.config.bits
    bit_counts = {qam.QPSK_BITS, *(range(2, qam.MAX_BITS + 1) if bits is None else () if has_mappers else bits)}
    levels: list[int] = []
    starts = [0] * (max(bit_counts) + 1)
    for bit_count in sorted(bit_counts):
        points = plan.quantize_constellation(bit_count)
        i_size = 1 << (bit_count + 1) // 2
        starts[bit_count] = len(levels)
        levels += [*points[:i_size, 0].tolist(), *points[::i_size, 1].tolist()]
    return levels, starts


def _group_unused_carriers(config: TransmitterConfig) -> tuple[list[range], list[int]]:
    """Returns the FFT inputs without data or a pilot: the runs that get a loop, and the remaining indices."""
    unused_carriers = [carrier for carrier, gain in enumerate((*config.gains, 0.0)) if not gain]
    runs = []
    singles = []
    for _, pairs in groupby(enumerate(unused_carriers), lambda pair: pair[1] - pair[0]):
        carriers = [carrier for _, carrier in pairs]
        length = (
            len(carriers) // _ZEROS_PER_ITERATION * _ZEROS_PER_ITERATION
            if len(carriers) >= 4 * _ZEROS_PER_ITERATION
            else 0
        )
        if length:
            runs.append(range(carriers[0], carriers[0] + length, _ZEROS_PER_ITERATION))
        singles += carriers[length:]
    return runs, singles


def _format_code_pair(plan: FixedPointPlan) -> str:
    """Returns the C expression that converts the two samples in the word `clamped` to DAC codes."""
    shift = plan.dac_shift
    if shift >= 0:
        return f"(clamped >> {shift}) & 0x{((1 << plan.config.dac_bits) - 1) * 0x10001:08X}u"
    return f"clamped << {-shift} | ((clamped >> {plan.range_bits + shift}) & 0x{((1 << -shift) - 1) * 0x10001:08X}u)"
