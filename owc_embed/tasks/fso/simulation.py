"""`simulate fso`: a link's table, in synthetic weather or in the user's."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from pydantic import Field, SkipValidation

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import Integer, create_value_error
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions
from owc_embed.tasks.fso.table import FsoLinkParameters, simulate_link_table
from owc_embed.tasks.fso.weather import generate_weather
from owc_embed.tasks.fso.weather_file import Pairs, read_weather
from owc_embed.tasks.simulation import RowCount, SimulationOptions, TableSimulation

_YEAR_MINUTES = 525_960
_MAX_YEARS = 200
_MAX_DEFAULT_STEP_MINUTES = 1439  # a step of 1440 would sample the same time of day in every row


class FsoOptions(SimulationOptions, FsoLinkParameters):
    """The keywords of `simulate("fso")`. The readers validate those that describe the weather table."""

    rows: RowCount = 20_000
    step_minutes: Integer | None = Field(default=None, ge=1)
    weather: object = None  # a path or a DataFrame; None selects synthetic weather
    column: SkipValidation[Pairs] = None
    unit: SkipValidation[Pairs] = None
    sheet: SkipValidation[str | None] = None
    encoding: SkipValidation[str] = "utf-8-sig"
    decimal: SkipValidation[str | None] = None
    header_line: SkipValidation[int | None] = None
    missing: SkipValidation[Sequence[str]] = ()


def plan_simulation(options: FsoOptions) -> TableSimulation:
    if options.weather is not None:
        table = _simulate_user_weather(options)  # its columns depend on the weather table
        return TableSimulation(list(table.columns), lambda: table, inputs=(options.weather,))
    if options.column or options.unit:
        raise OwcError(f"{format_option('column')} and {format_option('unit')} require {format_option('weather')}.")
    simulate_rows = partial(_simulate_synthetic_weather, options, _resolve_step_minutes(options))
    return TableSimulation(list(simulate_rows(2).columns), partial(simulate_rows, options.rows))


def _simulate_user_weather(options: FsoOptions) -> pd.DataFrame:
    """The result's `attrs["notes"]` describe how the weather was read, and what was assumed."""
    if options.model_fields_set & {"rows", "step_minutes"}:
        raise OwcError(
            f"{format_option('rows')} and {format_option('step_minutes')} apply only to synthetic weather. "
            f"With {format_option('weather')}, each weather row gives one output row."
        )
    read_options = ReadOptions(options.sheet, options.encoding, options.decimal, options.header_line, options.missing)
    readings, notes = read_weather(open_table(options.weather, read_options), options.column, options.unit)
    table, assumptions = simulate_link_table(options, readings, np.random.default_rng(options.seed))
    table.attrs["notes"] = notes + assumptions
    return table


def _simulate_synthetic_weather(link: FsoOptions, step_minutes: int, row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(link.seed)
    return simulate_link_table(link, generate_weather(row_count, step_minutes, rng), rng)[0]


def _resolve_step_minutes(options: FsoOptions) -> int:
    """By default, the rows span one year."""
    if options.step_minutes is None:
        return min(-(-_YEAR_MINUTES // options.rows), _MAX_DEFAULT_STEP_MINUTES)
    if options.step_minutes > (max_step := _MAX_YEARS * _YEAR_MINUTES // options.rows):
        description = f"at most {max_step}, so that the rows span at most {_MAX_YEARS} years"
        raise create_value_error(format_option("step_minutes"), description, options.step_minutes)
    return options.step_minutes
