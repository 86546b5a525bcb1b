"""The [simulation] table of a link file. Its defaults are derived from the link."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Integer, Seed, create_value_error, normalize_key
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.simulation.prediction import LinkTheory
from owc_embed.ofdm.theory import SNR_RANGE_DB
from owc_embed.ofdm.validation import LinkTable, is_number, is_sequence

MAX_POINTS = 100
MARGIN_DB = 3.0  # of the default SNR over what the unclipped link requires: the allowance for clipping
_DEFAULT_FRAME_SAMPLES = 1 << 17
_MAX_FRAME_SAMPLES = 1 << 21
_DEFAULT_TOTAL_SAMPLES = 3 << 17
_MAX_DEFAULT_FRAMES = 16  # short frames take more time per bit
_GRID_DESCRIPTION = f'1 to {MAX_POINTS} numbers, or "first:last:step"'


class SimulationTable(LinkTable):
    snr_db: object = Field(None, description=_GRID_DESCRIPTION)
    bias: object = Field(None, description=_GRID_DESCRIPTION)
    bits: Integer | None = Field(None, ge=1, le=10**10)
    frame_symbols: Integer | None = Field(None, ge=1)
    seed: Seed = 0


@dataclass(frozen=True)
class Sweep:
    snr_db: tuple[float, ...]  # at the link's bias
    bias: tuple[float, ...]  # at `operating_snr_db`
    operating_snr_db: float
    frame_count: int  # per operating point
    frame_symbols: int
    seed: int
    has_user_snrs: bool  # false if `snr_db` is the default range

    @staticmethod
    def from_settings(
        values: object, overrides: Mapping[str, object], config: TransmitterConfig, channel: Channel
    ) -> Sweep:
        """Validates the table `values`. The `overrides` that are not None replace its entries."""
        table = SimulationTable.from_table("simulation", _apply_overrides(values, overrides))
        link_theory = LinkTheory(config, channel)
        if (unclipped_snr_db := link_theory.compute_required_snr_db(None)) is None:
            raise OwcError("The channel has a gain of zero on some data carriers. List them in transmitter.unused.")
        operating_snr_db = channel.snr_db
        if operating_snr_db is None:
            operating_snr_db = min(round(unclipped_snr_db + MARGIN_DB, 2), SNR_RANGE_DB[1])
        frame_count, frame_symbols = _plan_frames(table, config)
        snrs = _parse_grid("snr_db", table.snr_db, *SNR_RANGE_DB)
        biases = _parse_grid("bias", table.bias, 0, config.full_scale)
        return Sweep(
            snr_db=snrs or _select_default_snrs(link_theory, config.bias, unclipped_snr_db),
            bias=biases or _select_default_biases(link_theory, config.full_scale, operating_snr_db),
            operating_snr_db=operating_snr_db,
            frame_count=frame_count,
            frame_symbols=frame_symbols,
            seed=table.seed,
            has_user_snrs=bool(snrs),
        )


def _apply_overrides(values: object, overrides: Mapping[str, object]) -> object:
    if not isinstance(values, Mapping):
        return values
    keys = {normalize_key(key): key for key in values}
    return {**values, **{keys.get(name, name): value for name, value in overrides.items() if value is not None}}


def _plan_frames(table: SimulationTable, config: TransmitterConfig) -> tuple[int, int]:
    """Returns the number of frames per operating point, and the data symbols per frame."""
    limit = _MAX_FRAME_SAMPLES // config.symbol_samples
    max_frame_symbols = table.frame_symbols or max(64, _DEFAULT_FRAME_SAMPLES // config.fft)
    if max_frame_symbols > limit:
        raise create_value_error("simulation.frame_symbols", f"an integer in [1, {limit}]", max_frame_symbols)
    if table.bits:
        symbol_count = -(-table.bits // (8 * config.count_payload_bytes(config.first_qam)))
    else:
        default_frames = min(-(-_DEFAULT_TOTAL_SAMPLES // (max_frame_symbols * config.fft)), _MAX_DEFAULT_FRAMES)
        symbol_count = default_frames * max_frame_symbols
    frame_count = -(-symbol_count // max_frame_symbols)
    return frame_count, table.frame_symbols or -(-symbol_count // frame_count)


def _select_default_snrs(link_theory: LinkTheory, bias: float, unclipped_snr_db: float) -> tuple[float, ...]:
    """Spans from a BER of 4% to beyond the target BER, or into the error floor that distortion causes."""
    low = math.floor(link_theory.compute_required_snr_db(None, 0.04) or unclipped_snr_db)
    high = min((link_theory.compute_required_snr_db(bias) or math.inf) + 5, unclipped_snr_db + 20, SNR_RANGE_DB[1])
    return tuple(map(float, range(low, int(high) + 1, max(1, round((high - low) / 10)))))


def _select_default_biases(link_theory: LinkTheory, full_scale: float, snr_db: float) -> tuple[float, ...]:
    """Samples densely where theory reaches the target BER, and sparsely over the rest of the DAC's range."""
    biases = np.linspace(0, full_scale, 11)[1:-1]
    if (min_bias := link_theory.find_minimum_bias(snr_db)) is not None:
        dense = round(min_bias, 1) + np.array([-0.4, -0.1, 0.1, 0.3, 0.6])
        biases = np.append(dense, [bias for bias in biases if not dense[0] - 0.25 < bias < dense[-1] + 0.25])
    return tuple(np.unique(np.round(biases, 2).clip(0, full_scale)).tolist())


def _parse_grid(key: str, grid: object, low: float, high: float) -> tuple[float, ...]:
    """Returns the distinct values of `grid` in ascending order, or none if `grid` is None."""
    if grid is None:
        return ()
    values = _parse_grid_text(grid) if isinstance(grid, str) else list(grid) if is_sequence(grid) else [grid]
    numbers = [float(value) for value in values if is_number(value) and low <= value <= high]
    if not 1 <= len(numbers) == len(values) <= MAX_POINTS:
        description = f'1 to {MAX_POINTS} numbers in [{low:g}, {high:g}], or "first:last:step"'
        raise create_value_error(f"simulation.{key}", description, grid)
    return tuple(sorted(set(numbers)))


def _parse_grid_text(text: str) -> list[float]:
    """Parses "1,2,4" or "10:20:2". Returns an empty list for any other form."""
    try:
        if ":" not in text:
            return [float(item) for item in text.split(",")]
        first, last, step = map(float, text.split(":"))
        count = math.floor((last - first) / step + 1e-9) + 1
    except ValueError, ArithmeticError:
        return []
    return [round(first + index * step, 9) for index in range(min(count, MAX_POINTS + 1))]
