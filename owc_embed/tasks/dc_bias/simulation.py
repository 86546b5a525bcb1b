"""`simulate dc-bias`: labelled blocks for every combination of the requested settings."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.parallel import use_workers
from owc_embed.common.schema import create_value_error
from owc_embed.ofdm.adaptive import request
from owc_embed.ofdm.adaptive.setting import BiasSetting, compute_required_snr_db
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.link import load_link
from owc_embed.tasks.dc_bias.table import COLUMNS, simulate_blocks
from owc_embed.tasks.simulation import ParallelSimulationOptions, TableSimulation

MAX_SETTINGS = 100
_PAPER_FFTS = (256, 512, 1024)
_PAPER_ORDERS = (4, 16, 64, 256, 1024)
_DEFAULT_SYMBOLS = 10


def _parse_numbers(value: Any) -> tuple[float, ...]:
    """Returns the distinct values of a number, a sequence, or text with commas."""
    items = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
    try:
        return tuple(dict.fromkeys(map(float, items)))
    except TypeError as error:
        raise ValueError(value) from error


def _create_list_field(low: float = -1e6, high: float = 1e6, kind: str = "numbers") -> Any:
    """Returns an optional field that holds one or more values in [`low`, `high`]."""

    def check_range(values: tuple[float, ...]) -> tuple[float, ...]:
        if not values or not all(low <= value <= high for value in values):
            raise ValueError(values)
        return values

    field = Field(default=None, description=f"one or more {kind} in [{low:g}, {high:g}], separated by commas")
    field.metadata += [BeforeValidator(_parse_numbers), AfterValidator(check_range)]  # type: ignore[attr-defined]
    return field


class BiasSimulationOptions(ParallelSimulationOptions):
    """A `link` supplies the FFT size, QAM orders, carriers and DAC, and the defaults of the other lists."""

    link: object = None  # a link file's path, or a dictionary of its tables
    fft: tuple[float, ...] | None = _create_list_field()
    qam: tuple[float, ...] | None = _create_list_field()
    symbols: tuple[int, ...] | None = _create_list_field(1, request.MAX_BLOCK_SYMBOLS, "integers")
    margin_db: tuple[float, ...] | None = _create_list_field(*request.MARGIN_RANGE_DB)
    snr_db: tuple[float, ...] | None = _create_list_field()
    ber: tuple[float, ...] | None = _create_list_field(*request.BER_RANGE)


def plan_simulation(options: BiasSimulationOptions) -> TableSimulation:
    settings = _list_settings(options, _list_transmitters(options))

    def compute_rows() -> pd.DataFrame:
        with use_workers(options.jobs, options.scheduler):
            return simulate_blocks(settings, options.rows, options.seed, options.progress)

    return TableSimulation(COLUMNS, compute_rows)


def _list_transmitters(options: BiasSimulationOptions) -> list[TransmitterConfig]:
    if options.link is None:
        orders = list(options.qam or _PAPER_ORDERS)
        return [TransmitterConfig.from_settings({"fft": size, "qam": orders}) for size in options.fft or _PAPER_FFTS]
    if options.fft or options.qam:
        raise OwcError(
            f"{format_option('fft')} and {format_option('qam')} cannot be combined with {format_option('link')}, "
            "which sets both."
        )
    config = load_link(options.link).transmitter
    if not config.qam:
        raise OwcError("An adaptive bias needs one QAM order on all carriers, and this link sets transmitter.bits.")
    return [config]


def _list_settings(
    options: BiasSimulationOptions, configs: list[TransmitterConfig]
) -> dict[BiasSetting, TransmitterConfig]:
    if options.margin_db and options.snr_db:
        raise OwcError(f"{format_option('margin_db')} and {format_option('snr_db')} both set the SNR. Pass only one.")
    bias_request = configs[0].bias_request or request.BiasRequest("", None, None, None, None)
    block_sizes = options.symbols or [bias_request.block_symbols or _DEFAULT_SYMBOLS]
    bers = options.ber or [bias_request.target_ber or request.DEFAULT_BER]
    levels_db = options.snr_db or options.margin_db or [bias_request.snr_margin_db or request.DEFAULT_MARGIN_DB]
    setting_count = len(configs) * len(configs[0].qam) * len(block_sizes) * len(bers) * len(levels_db)
    if setting_count > min(MAX_SETTINGS, options.rows):
        raise OwcError(
            f"The options give {setting_count:,} settings. The limit is {MAX_SETTINGS}, "
            f"and {format_option('rows')} must be at least the number of settings."
        )
    settings = {}
    for config in configs:
        for order, block_size, level_db, ber in product(config.qam, block_sizes, levels_db, bers):
            margin_db = _compute_margin_db(level_db, order, ber) if options.snr_db else float(level_db)
            settings[BiasSetting.from_waveform(config, order, block_size, margin_db, ber)] = config
    return settings


def _compute_margin_db(snr_db: float, qam: int, ber: float) -> float:
    required_db = compute_required_snr_db(qam, ber)
    minimum, maximum = request.MARGIN_RANGE_DB
    if not minimum <= snr_db - required_db <= maximum:
        description = (
            f"in [{required_db + minimum + 0.005:.2f}, {required_db + maximum - 0.005:.2f}], because "
            f"{qam}-QAM needs {required_db:.2f} dB for a BER of {ber:g} without clipping"
        )
        raise create_value_error(format_option("snr_db"), description, snr_db)
    return round(snr_db - required_db, 2)
