"""owc-embed simulate LINK"""

import json
from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import AsJson, Force
from owc_embed.cli.table_options import Decimal, Encoding, HeaderLine, Missing, Sheet
from owc_embed.cli.work_options import Jobs, Scheduler, show_progress


def simulate_link(
    source: Annotated[Path, typer.Argument(help="A link file, such as link.toml.", show_default=False)],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The report. Default: the link's name with .html, unless --json.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Random seed of the payloads and the noise. Default: 0.")] = None,
    snr_db: Annotated[str | None, typer.Option(help="The SNRs to try: 10,12,15 or first:last:step.")] = None,
    bias: Annotated[str | None, typer.Option(help="The biases to try, in the same format.")] = None,
    bits: Annotated[float | None, typer.Option(help="Bits to send for each point, such as 1e7.")] = None,
    qam: Annotated[int | None, typer.Option(help="The QAM order. Default: the link's first.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    missing: Missing = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Simulate a link file in floating and fixed point, and plot it beside theory. The word link is optional."""
    from owc_embed.api.simulate import simulate
    from owc_embed.tables.table import ReadOptions
    from owc_embed.tasks.link.results import LinkReport
    from owc_embed.tasks.link.summary import print_link_summary

    if out is None and not as_json:
        out = Path(f"{source.stem}.html")
    options = ReadOptions(sheet, encoding, decimal, header_line, missing or ())
    sweep = {"seed": seed, "snr_db": snr_db, "bias": bias, "bits": bits, "qam": qam}
    with show_progress() as progress:
        result = simulate(
            source, out, **sweep, force=force, read_options=options, jobs=jobs, scheduler=scheduler, progress=progress
        )
    if as_json:
        typer.echo(json.dumps(result))
    else:
        print_link_summary(LinkReport.model_validate(result))
