"""Builds a transmitter's C artifact, after checking the integer model against the float reference."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import VerificationError
from owc_embed.components.transmitter.c.generate import describe_transmitter, generate_transmitter_c
from owc_embed.components.transmitter.metadata import AdaptiveBias, PacketInterface, TransmitterMetadata
from owc_embed.components.transmitter.packets.vectors import store_packet_vectors
from owc_embed.ofdm.adaptive.predictor import BiasRule
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.packet.format import PacketFormat, PacketHeader
from owc_embed.ofdm.plan import plan_transmitter
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.stress import generate_stress_bytes
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.macros import record_macros

_RANDOM_SAMPLES = 1 << 16
# The bound on the RMS bias error: standard deviations of the signal, plus fixed-point units for rounding.
_BIAS_ERROR_STDS = 0.01
_BIAS_ERROR_UNITS = 4


class _Burst(NamedTuple):
    order: int | None
    bias: float | None
    has_preamble: bool
    random_count: int  # symbols
    pattern_count: int | None  # None is every stress pattern


def build_transmitter_artifact(
    config: TransmitterConfig, options: CodegenOptions, packet_format: PacketFormat | None = None
) -> Artifact[TransmitterMetadata]:
    vectors, max_error = _create_vectors(config)
    plan = plan_transmitter(config)
    if config.bias_rule:  # the two models may select slightly different biases, so compare them at a fixed one
        _, max_error = _create_vectors(replace(config, bias_rule=None))
    if max_error > plan.error_bound:
        raise VerificationError(
            f"The integer model differs from the float reference by {max_error:.1f} codes; "
            f"the error bound is {plan.error_bound:.1f}."
        )
    metadata = TransmitterMetadata(
        summary=describe_transmitter(config, packet_format),
        symbol_samples=config.symbol_samples,
        payload_bytes=config.count_payload_bytes(config.first_qam),
        sets_qam=bool(config.qam),
        counts_clipped=config.count_clipped,
        sqnr_db=measure_sqnr_db(config),
        max_error=max_error,
        error_bound=plan.error_bound,
        adaptive=_verify_bias_rule(config, config.bias_rule) if config.bias_rule else None,
    )
    macros = {"FFT_SIZE": config.fft, "SYMBOL_SAMPLES": config.symbol_samples, "PAYLOAD_BYTES": metadata.payload_bytes}
    if packet_format:
        metadata = metadata.model_copy(update={"packet": _describe_packets(packet_format)})
        vectors |= store_packet_vectors(packet_format)
        macros["MAX_BYTES"] = packet_format.options.max_bytes
    sources = generate_transmitter_c(plan, options, packet_format)
    artifact = Artifact(options.name, "transmitter", options.cpu.name, sources, metadata, vectors)
    return record_macros(artifact, {f"{options.name.upper()}_{macro}": value for macro, value in macros.items()})


def measure_sqnr_db(config: TransmitterConfig) -> float:
    """Compares the integer model with the reference on random data, before clipping and rounding to DAC codes."""
    model = IntegerTransmitter(config)
    points = model.map_payload(np.random.default_rng(1).bytes(model.payload_bytes * _RANDOM_SAMPLES // config.fft))
    expected = FloatTransmitter(config).modulate_points(points)
    errors = model.modulate_points(points) / model.plan.level - expected
    return float(10 * np.log10(np.mean(expected**2) / np.mean(errors**2)))


def _describe_packets(packet_format: PacketFormat) -> PacketInterface:
    options = packet_format.options
    longest = PacketHeader(options.max_bytes, packet_format.config.first_qam, options.fec[0])
    return PacketInterface(
        fec=list(options.fec), max_bytes=options.max_bytes, max_symbols=packet_format.count_symbols(longest)
    )


def _create_vectors(config: TransmitterConfig) -> tuple[dict[str, NDArray], float]:
    """Returns the vectors of TransmitterVerifier, and their codes' largest difference from the float reference."""
    model = IntegerTransmitter(config)
    reference = FloatTransmitter(config)
    generator = np.random.default_rng(0)
    bursts = []
    payloads = []
    codes = []
    max_error = 0.0
    for burst in _iterate_bursts(config):
        for transmitter in (model, reference):
            if burst.bias is not None:
                transmitter.bias = burst.bias
            if burst.order:
                transmitter.qam = burst.order
        initial_clipped = model.clipped
        if burst.has_preamble:
            codes.append(model.preamble()[None])
            max_error = max(max_error, np.abs(codes[-1] - reference.preamble()).max())
        random_bytes = generator.integers(0, 256, (burst.random_count, model.payload_bytes), np.uint8)
        payload = model.descramble_payload(
            np.vstack([generate_stress_bytes(model)[: burst.pattern_count], random_bytes])
        )
        codes.append(model.symbols(payload))
        max_error = max(max_error, np.abs(codes[-1] - reference.symbols(payload))[~model.saturated].max(initial=0))
        bias = -1 if burst.bias is None else model.plan.quantize_bias(burst.bias)
        bursts.append((burst.order or 0, bias, burst.has_preamble, *payload.shape, model.clipped - initial_clipped))
        payloads.append(payload)
    vectors = {"bursts": np.array(bursts), "payload": np.concatenate(payloads, axis=None), "codes": np.vstack(codes)}
    return vectors, float(max_error)


def _iterate_bursts(config: TransmitterConfig) -> Iterator[_Burst]:
    block_size = config.bias_rule.block_symbols if config.bias_rule else 1
    block_count = -(-min(_RANDOM_SAMPLES // config.fft, 64) // block_size)
    yield _Burst(None, None, False, block_count * block_size, 0)
    yield _Burst(None, None, True, block_size - 1, None)
    for fraction in () if config.bias_rule else (0.0, 0.5, 1.0):
        yield _Burst(None, fraction * config.full_scale, False, 2, 2)
    for order in config.list_qam_orders():
        yield _Burst(order, None if config.bias_rule else config.bias, order in config.qam, 2 + 2 * block_size, 2)


def _verify_bias_rule(config: TransmitterConfig, rule: BiasRule) -> AdaptiveBias:
    """Compares the biases that the integer model and the float reference select for random blocks."""
    model = IntegerTransmitter(config)
    reference = FloatTransmitter(config)
    differences = []
    generator = np.random.default_rng(1)
    for order in config.qam:
        model.qam = order
        reference.qam = order
        for _ in range(min(max(_RANDOM_SAMPLES // (config.fft * rule.block_symbols), 2), 32)):
            payload = generator.bytes(model.payload_bytes * rule.block_symbols)
            model.symbols(payload)
            reference.symbols(payload)
            differences.append(model.bias - reference.bias)
    error = float(np.sqrt(np.mean(np.square(differences))))
    error_bound = _BIAS_ERROR_STDS + _BIAS_ERROR_UNITS / model.plan.level
    if error > error_bound:
        raise VerificationError(
            f"The fixed-point bias differs from the float one by {error:.3f} standard deviations; "
            f"the error bound is {error_bound:.3f}."
        )
    return AdaptiveBias(
        block_symbols=rule.block_symbols, miss_rate=rule.miss_rate, bias_error=error, bias_error_bound=error_bound
    )
