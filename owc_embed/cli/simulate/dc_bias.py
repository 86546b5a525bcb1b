"""owc-embed simulate dc-bias"""

from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import AsJson, Force
from owc_embed.cli.simulate.tables import Out, Seed, simulate_table
from owc_embed.cli.work_options import Jobs, Scheduler


def simulate_dc_bias(
    out: Out,
    rows: Annotated[int, typer.Option(help="Number of blocks, divided evenly among the settings.")] = 5000,
    link: Annotated[Path | None, typer.Option(help="A link file that supplies the settings.")] = None,
    fft: Annotated[str | None, typer.Option(help="FFT sizes. Default: 256,512,1024.")] = None,
    qam: Annotated[str | None, typer.Option(help="QAM orders. Default: 4,16,64,256,1024.")] = None,
    symbols: Annotated[str | None, typer.Option(help="Symbols in a block. Default: 10.")] = None,
    margin_db: Annotated[str | None, typer.Option(help="SNR margin for clipping noise. Default: 3.")] = None,
    snr_db: Annotated[str | None, typer.Option(help="Es/N0 of a carrier, instead of --margin-db.")] = None,
    ber: Annotated[str | None, typer.Option(help="Target bit error rates. Default: 1e-3.")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Blocks of OFDM symbols, each with the minimum bias that meets a BER. Settings take lists: --qam 16,64."""
    grid = {"fft": fft, "qam": qam, "symbols": symbols, "margin_db": margin_db, "snr_db": snr_db, "ber": ber}
    simulate_table(
        "dc-bias",
        out,
        as_json,
        rows=rows,
        link=link,
        **grid,
        seed=seed,
        force=force,
        jobs=jobs,
        scheduler=scheduler,
        shows_progress=True,
    )
