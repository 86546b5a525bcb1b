"""`demo`: from simulated blocks to a verified transmitter that selects its own bias, and a file sent as packets."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from owc_embed.api.export import run_export
from owc_embed.api.simulate import simulate
from owc_embed.api.train import train
from owc_embed.api.transfer import decode, encode
from owc_embed.api.verify import BenchOptions, VerifyOptions, run_bench, run_verify
from owc_embed.common.files import FileFormat, check_destination, write_files
from owc_embed.pipeline.project import Project
from owc_embed.pipeline.results import ExportResult
from owc_embed.tasks.dc_bias.table import COLUMNS
from owc_embed.tasks.transfer.demo import TransferDemo

Progress = Callable[[str, list[str], Any], None]  # a step, the command that repeats it, and its result

_ROW_COUNT = 3000
_LINK = b"""[transmitter]
fft = 1024
qam = [16, 64]
bias = "demo_bias.owc"
block_symbols = 10
"""


def demo(
    out_dir: str | os.PathLike[str] = "owc-embed-demo",
    *,
    compiler: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Simulates, trains, exports, verifies and measures an adaptive DC bias, then sends a file over a simulated link.

    Returns each step's result.
    """
    results = {}
    for command, result in run_demo(Path(out_dir), compiler, force):
        step = command[0]
        results[step] = _convert_result(result)
        if progress:
            progress(step, command, results[step])
    return results


def run_demo(directory: Path, compiler: str | None, force: bool) -> Iterator[tuple[list[str], Any]]:
    """Yields, for each step, the arguments of the command that repeats it, and its result."""
    link = directory / "demo_tx.toml"
    table = directory / "simulated_blocks.csv"
    model = directory / "demo_bias.owc"
    check_destination(link, _LINK, force)
    check_destination(table, (",".join(COLUMNS) + "\n").encode(), force)
    check_destination(model, FileFormat.MODEL, force)
    check_destination(model.with_suffix(".html"), FileFormat.TRAINING_REPORT, force)
    Project(directory, link.stem, force=force).check_destinations()
    transfer = TransferDemo.from_directory(directory)
    transfer.check_destinations(force)
    write_files({link: _LINK}, force)

    row_count = len(simulate("dc-bias", table, link=link, rows=_ROW_COUNT, force=force))
    command = ["simulate", "dc-bias", "--link", str(link), "--rows", str(row_count), "-o", str(table)]
    yield command, {"rows": row_count, "out": str(table)}
    trained = train(table, task="dc-bias", out=model, force=force)
    yield ["train", str(table), "--task", "dc-bias", "-o", str(model)], trained.summary
    exported = run_export(link, directory, {"compiler": compiler, "force": force})
    yield ["export", str(link), "--target", "c", "-o", str(directory)], exported
    yield ["verify", str(directory)], run_verify(directory, VerifyOptions(name=link.stem, compiler=compiler))
    options = BenchOptions.from_options({"cpu": "cortex-m4", "name": link.stem, "compiler": compiler})
    yield ["bench", str(directory), "--cpu", "cortex-m4"], run_bench(directory, options)

    transfer.write_inputs(force)
    encoded = encode(transfer.link, transfer.message, transfer.waveform, compiler=compiler, force=force)
    yield ["encode", str(transfer.link), str(transfer.message), "-o", str(transfer.waveform)], encoded
    transfer.simulate_capture(force)
    decoded = decode(
        transfer.link, transfer.capture, transfer.received, report=transfer.report, compiler=compiler, force=force
    )
    yield ["decode", str(transfer.link), str(transfer.capture), "-o", str(transfer.received)], decoded


def _convert_result(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_convert_result, result))
    return result.to_dict() if isinstance(result, ExportResult) else result
