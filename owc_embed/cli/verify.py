"""owc-embed verify and owc-embed bench"""

import json
from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import CPU_NAMES, AsJson, Compiler, CrossCompiler

Directory = Annotated[Path, typer.Argument(help="An output directory of export.", show_default=False)]
Cpus = Annotated[list[str] | None, typer.Option(help=f"A CPU or part to emulate: {CPU_NAMES}. Can be repeated.")]
Name = Annotated[str | None, typer.Option(help="One of several exports in the directory. Default: all.")]


def verify(
    directory: Directory,
    cpu: Cpus = None,
    name: Name = None,
    compiler: Compiler = None,
    cross_compiler: CrossCompiler = None,
    as_json: AsJson = False,
) -> None:
    """Verify an export again, on the host and on an emulated CPU."""
    from owc_embed.api.verify import VerifyOptions, run_verify
    from owc_embed.pipeline.reporting import print_verification

    options = {"cpu": cpu, "name": name, "compiler": compiler, "cross_compiler": cross_compiler}
    results = run_verify(directory, VerifyOptions.from_options(options))
    if as_json:
        typer.echo(json.dumps([result.to_dict() for result in results]))
    else:
        print_verification(results)


def bench(
    directory: Directory,
    cpu: Cpus = None,
    name: Name = None,
    compiler: Compiler = None,
    cross_compiler: CrossCompiler = None,
    clock: Annotated[
        float | None, typer.Option(help="CPU clock in MHz, for times and rates. Default: the part's, or 100.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure an export's cycles, flash, RAM, stack and host latency."""
    from owc_embed.api.verify import BenchOptions, run_bench
    from owc_embed.pipeline.reporting import print_bench

    options = {"cpu": cpu, "name": name, "compiler": compiler, "cross_compiler": cross_compiler, "clock": clock}
    results = run_bench(directory, BenchOptions.from_options(options))
    if as_json:
        typer.echo(json.dumps([result.to_dict() for result in results]))
    else:
        print_bench(results)
