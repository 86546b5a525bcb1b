"""The options of every command that compiles C."""

from typing import Annotated

import typer

from owc_embed.cpus import CPUS_AND_PARTS, DEFAULT_CPU

CPU_NAMES = ", ".join(dict.fromkeys((DEFAULT_CPU.name, *CPUS_AND_PARTS)))  # the default is first

Compiler = Annotated[
    str | None,
    typer.Option(help="GCC or Clang for the host, or 'bundled' for all builds. Default: the first that works."),
]
CrossCompiler = Annotated[str | None, typer.Option(help="GCC or Clang for the target CPU, or 'bundled'.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace output files that owc-embed did not write.")]
