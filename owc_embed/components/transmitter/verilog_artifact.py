"""Builds the Verilog export of a transmitter, with test vectors from the integer model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.verilog.design import Beats
from owc_embed.components.transmitter.c.generate import describe_transmitter
from owc_embed.components.transmitter.verilog.generate import build_transmitter_design
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.stress import generate_stress_bytes
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import VerilogMetadata
from owc_embed.pipeline.verilog_artifact import LATENCY_PLACEHOLDER, build_verilog_artifact

_RANDOM_SAMPLE_COUNT = 1 << 13
_PADDING_BYTE = np.uint8(0xA5)  # non-zero, to check that the design ignores it


@dataclass(frozen=True)
class _TestSymbol:
    scrambled_bytes: NDArray[np.uint8]
    starts_frame: bool = False
    new_order: int | None = None
    new_bias: float | None = None


def build_transmitter_verilog_artifact(config: TransmitterConfig, name: str) -> Artifact[VerilogMetadata]:
    model = IntegerTransmitter(config)
    design = build_transmitter_design(model.plan, model.rule)
    input_beats, output_beats = _generate_beats(model)
    symbol_count = int(output_beats["m_axis_tlast"].sum())
    metadata = VerilogMetadata(
        summary=describe_transmitter(config),
        unit="sample",
        units_a_beat=2,
        checked=f"{symbol_count:,} symbols: random data, saturating data and changed settings",
        gapless=True,
        notes=[],
    )
    return build_verilog_artifact(design, name, _describe_design(config), (input_beats, output_beats), metadata)


def _describe_design(config: TransmitterConfig) -> list[str]:
    """Returns the paragraphs of the module's header comment."""
    has_several_orders = len(config.qam) > 1
    payload_sizes = (
        f"{config.count_payload_bytes(order)}{f' at {order}-QAM' if has_several_orders else ''}"
        for order in config.qam or (None,)
    )
    protocol = (
        f"Payload bytes per symbol: {', '.join(payload_sizes)}. Each symbol starts a new beat, so an odd count leaves "
        f"the upper byte of its last beat unused. A frame starts with {config.preamble} training symbols"
        f"{' and restarts the scrambler' if config.scramble else ''}."
    )
    if settings := ["bias"] * (not config.bias_rule) + ["qam"] * has_several_orders:
        protocol += (
            f" A symbol and the training symbols before it use the {' and '.join(settings)} in effect when its first "
            "beat is accepted, including a write on that clock."
        )
    return [
        f"This module is {describe_transmitter(config)}. It is bit-exact with the C export of the same link file.",
        protocol,
        f"Latency: {LATENCY_PLACEHOLDER} clocks from the first input beat to the first output beat. While input is "
        f"available, it outputs one symbol every {config.symbol_samples // 2} clocks without a gap. Internal values "
        "are 16-bit, with Q15 twiddles.",
    ]


def _generate_beats(model: IntegerTransmitter) -> tuple[Beats, Beats]:
    """Runs the test symbols through `model`. Returns the input beats and the expected output beats."""
    config = model.config
    port_values = defaultdict(list)
    codes = []
    clipped_masks = []
    for symbol in _iter_test_symbols(model):
        if symbol.new_order:
            model.qam = symbol.new_order
        if symbol.new_bias is not None:
            model.bias = symbol.new_bias
        if symbol.starts_frame:
            model.frame(b"")
            for _ in range(config.preamble):
                codes.append(model.preamble())
                clipped_masks.append(model.clipped_mask)
        payload = model.descramble_payload(symbol.scrambled_bytes[None])[0]
        codes.append(model.symbols(payload)[0])
        clipped_masks.append(model.clipped_mask)

        words = np.append(payload, _PADDING_BYTE)[: (len(payload) + 1) // 2 * 2].view("<u2")
        is_first = np.arange(len(words)) == 0
        port_values["s_axis_tdata"].append(words)
        port_values["s_axis_tuser"].append(is_first * int(symbol.starts_frame))
        settings = {
            "bias": None if symbol.new_bias is None else model.plan.quantize_bias(model.bias),
            "qam": config.qam.index(symbol.new_order) if symbol.new_order else None,
        }
        for port, value in settings.items():
            # Without a write, the port carries arbitrary data that the design must ignore.
            is_written = is_first & (value is not None)
            port_values[port].append(np.where(is_written, value or 0, words.astype(np.int64)))
            port_values[f"{port}_write"].append(is_written.astype(int))

    code_pairs = np.array(codes, np.int64).reshape(len(codes), -1, 2)
    symbol_count, beats_per_symbol, _ = code_pairs.shape
    clipped_pairs = np.pad(np.vstack(clipped_masks), ((0, 0), (config.cyclic_prefix, 0))).reshape(-1, 2)
    input_beats = {port: np.concatenate(values) for port, values in port_values.items()}
    output_beats = {
        "m_axis_tdata": (code_pairs @ [1, 1 << 16]).ravel(),
        "m_axis_tlast": np.tile(np.arange(beats_per_symbol) == beats_per_symbol - 1, symbol_count).astype(int),
        "m_axis_tuser": clipped_pairs @ [1, 2],
    }
    return input_beats, output_beats


def _iter_test_symbols(model: IntegerTransmitter) -> Iterator[_TestSymbol]:
    """Yields random symbols, then stress patterns, bias changes and QAM order changes."""
    config = model.config
    generator = np.random.default_rng(0)

    def draw_bytes(order: int | None) -> NDArray[np.uint8]:
        return generator.integers(0, 256, config.count_payload_bytes(order), np.uint8)

    for _ in range(max(_RANDOM_SAMPLE_COUNT // config.fft, 8)):
        yield _TestSymbol(draw_bytes(config.first_qam))
    for index, pattern in enumerate(generate_stress_bytes(model)):
        yield _TestSymbol(pattern, starts_frame=index == 0)
    if not config.bias_rule:
        for fraction in (0.0, 0.5, 1.0, 0.3):
            yield _TestSymbol(draw_bytes(config.first_qam), new_bias=fraction * config.full_scale)
    if len(config.qam) > 1:
        for index, order in enumerate(config.qam[::-1] * 3):
            yield _TestSymbol(draw_bytes(order), starts_frame=index == 1, new_order=order)
