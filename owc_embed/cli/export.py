"""owc-embed export"""

import json
from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import CPU_NAMES, AsJson, Compiler, CrossCompiler, Force
from owc_embed.cli.table_options import Decimal, Encoding, HeaderLine, Missing, Sheet


def export(
    model: Annotated[Path, typer.Argument(help="A model file, or a link or room in TOML.", show_default=False)],
    out: Annotated[Path, typer.Option("--out", "-o", help="The output directory.", show_default=False)],
    target: Annotated[str, typer.Option(help="Output format: c, verilog, tflite or onnx.")] = "c",
    component: Annotated[
        str | None, typer.Option(help="The end of a link: transmitter or receiver. Default: transmitter.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Name of the files and prefix of the symbols. Default: the file's.")
    ] = None,
    cpu: Annotated[
        str | None, typer.Option(help=f"The CPU or part to tune for: {CPU_NAMES}. Default: the budget's, or the first.")
    ] = None,
    optimize: Annotated[str | None, typer.Option(help="speed or size. Default: the budget's, or speed.")] = None,
    quantize: Annotated[
        str | None, typer.Option(help="int8, int16 or none, for a network. Default: the budget's, or none.")
    ] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(help="Largest quantisation loss, as RMSE / standard deviation of an output. Default: 0.1."),
    ] = None,
    rows: Annotated[
        Path | None, typer.Option(help="A table of representative inputs, to verify, time and calibrate.")
    ] = None,
    tolerance: Annotated[float, typer.Option(help="Error bound, as a fraction of the output's range.")] = 1e-4,
    engine: Annotated[str, typer.Option(help="Tree code generator: owc or m2cgen.")] = "owc",
    package: Annotated[
        str | None, typer.Option(help="Package format: arduino, zephyr, esp-idf or pico-sdk. The last two set --cpu.")
    ] = None,
    board: Annotated[
        str | None,
        typer.Option(
            help="Add a bare-metal project: mps2-an386, mps2-an500, mps2-an505, mps3-an547, microbit or "
            "riscv-virt. Sets --cpu."
        ),
    ] = None,
    input_bits: Annotated[int | None, typer.Option(help="Width of the integer inputs of a Verilog forest.")] = None,
    signed_inputs: Annotated[
        bool, typer.Option("--signed-inputs", help="Treat --input-bits inputs as signed.")
    ] = False,
    multipliers: Annotated[
        int | None, typer.Option(help="Number of multipliers that a Verilog network shares.")
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Load a pickle or joblib file, which runs code.")] = False,
    compiler: Compiler = None,
    cross_compiler: CrossCompiler = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    missing: Missing = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write a model, transmitter, receiver or allocator as verified C, Verilog, TFLite or ONNX."""
    from owc_embed.api.export import run_export
    from owc_embed.pipeline.reporting import print_export

    table = None
    if rows:
        from owc_embed.tables.reading import open_table
        from owc_embed.tables.table import ReadOptions

        table = open_table(rows, ReadOptions(sheet, encoding, decimal, header_line, missing or ()))
    options = {
        "name": name,
        "target": target,
        "component": component,
        "cpu": cpu,
        "optimize": optimize,
        "quantize": quantize,
        "max_loss": max_loss,
        "rows": table,
        "tolerance": tolerance,
        "engine": engine,
        "package": package,
        "board": board,
        "input_bits": input_bits,
        "signed_inputs": signed_inputs,
        "multipliers": multipliers,
        "trust": trust,
        "force": force,
        "compiler": compiler,
        "cross_compiler": cross_compiler,
    }
    result = run_export(model, out, options)
    if as_json:
        typer.echo(json.dumps(result.to_dict()))
    else:
        print_export(result)
