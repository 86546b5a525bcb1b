"""owc-embed simulate fso"""

from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import AsJson, Force
from owc_embed.cli.simulate.tables import Out, Seed, simulate_table
from owc_embed.cli.table_options import Decimal, Encoding, HeaderLine, Missing, Sheet


def simulate_fso(
    out: Out,
    rows: Annotated[int | None, typer.Option(help="Number of rows of synthetic weather. Default: 20,000.")] = None,
    step_minutes: Annotated[
        int | None, typer.Option(help="Interval between rows. Default: the rows span a year.")
    ] = None,
    weather: Annotated[Path | None, typer.Option(help="Your own weather: a CSV, TSV or xlsx file.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            help="A reading's column, such as wind=Spd, or wind=none to ignore it. Can be repeated. The readings "
            "are pressure, temperature, humidity, dew-point, wind, solar, air-sea, water, visibility and cn2."
        ),
    ] = None,
    unit: Annotated[
        list[str] | None, typer.Option(help="A unit that the header lacks, such as wind=mph. Can be repeated.")
    ] = None,
    distance_m: Annotated[float | None, typer.Option(help="Link length. Default: 2958.")] = None,
    wavelength_nm: Annotated[float | None, typer.Option(help="Laser wavelength. Default: 850.")] = None,
    power_mw: Annotated[float | None, typer.Option(help="Transmitted power. Default: 150.")] = None,
    divergence_mrad: Annotated[float | None, typer.Option(help="The beam's full angle. Default: 2.")] = None,
    aperture_cm: Annotated[float | None, typer.Option(help="The receiver's diameter. Default: 20.")] = None,
    sensitivity_dbm: Annotated[float | None, typer.Option(help="Minimum RSSI of a working link. Default: -46.")] = None,
    height_m: Annotated[float | None, typer.Option(help="Beam height above the water. Default: 35.")] = None,
    optics_loss_db: Annotated[
        float | None, typer.Option(help="Total loss of the optics at both ends. Default: 4.")
    ] = None,
    jitter_mrad: Annotated[float | None, typer.Option(help="Pointing error in calm air. Default: 0.1.")] = None,
    fog_model: Annotated[str | None, typer.Option(help="kim (the default) or kruse.")] = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    missing: Missing = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """The power that a laser link over water receives, in synthetic weather or in yours."""
    simulate_table(
        "fso",
        out,
        as_json,
        rows=rows,
        step_minutes=step_minutes,
        weather=weather,
        column=column,
        unit=unit,
        seed=seed,
        force=force,
        missing=missing or (),
        header_line=header_line,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        distance_m=distance_m,
        wavelength_nm=wavelength_nm,
        power_mw=power_mw,
        divergence_mrad=divergence_mrad,
        aperture_cm=aperture_cm,
        sensitivity_dbm=sensitivity_dbm,
        height_m=height_m,
        optics_loss_db=optics_loss_db,
        jitter_mrad=jitter_mrad,
        fog_model=fog_model,
    )
