"""`export`: writes a model, a transmitter, a receiver or an allocator as verified files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from owc_embed.api.sources import find_component, load_source
from owc_embed.backends.c.text import derive_default_name
from owc_embed.components.options import ExportOptions
from owc_embed.ir.contract import DEFAULT_TOLERANCE
from owc_embed.pipeline.export import export_component
from owc_embed.pipeline.results import ExportResult


def export(
    model: Any,
    out_dir: str | os.PathLike[str],
    name: str | None = None,
    target: str = "c",
    cpu: str | None = None,
    optimize: str | None = None,
    *,
    component: str | None = None,
    quantize: str | None = None,
    max_loss: float | None = None,
    rows: Any = None,
    tolerance: float = DEFAULT_TOLERANCE,
    engine: str = "owc",
    package: str | None = None,
    board: str | None = None,
    input_bits: int | None = None,
    signed_inputs: bool = False,
    multipliers: int | None = None,
    trust: bool = False,
    force: bool = False,
    compiler: str | None = None,
    cross_compiler: str | None = None,
) -> dict[str, Any]:
    """Verifies and then writes C with its self-test and CMake target, or Verilog, TFLite or ONNX.

    `model` is a fitted estimator, the result of `train`, a model file, or a link or room as a TOML file or a dict.
    `component` selects the end of a link: "transmitter", the default, or "receiver".
    `name` defaults to the file's name, with "_rx" for a receiver, or else to "model", "tx" or "rx".
    `rows` (an array, a DataFrame or a table's path) are verified, give the mean cycles, and calibrate `quantize`.
    `cpu`, `optimize` and `quantize` default to those of the model's budget, or else to cortex-m4, speed and none.
    `max_loss` limits the quantisation loss, as RMSE / standard deviation of an output. The default is 0.1.
    `package` adds build files for "arduino", "zephyr", "esp-idf" or "pico-sdk".
    `board` adds a bare-metal project and sets `cpu`. The packages esp-idf and pico-sdk set it to esp32-c3 and rp2040.
    For Verilog, `input_bits` gives a forest integer inputs, and `multipliers` limits those of a network.
    `force` replaces files that owc-embed did not write. Returns what `--json` prints.
    """
    options = {keyword: value for keyword, value in locals().items() if keyword in ExportOptions.model_fields}
    return run_export(model, Path(out_dir), options).to_dict()


def run_export(model: Any, output_directory: Path, option_values: Mapping[str, object]) -> ExportResult[Any, Any]:
    """`option_values` are the keywords of `export`."""
    options = ExportOptions.from_options(option_values)
    source = load_source(model)
    entry = find_component(source, options.component)
    if option_values.get("name") is None:
        is_file = isinstance(model, str | os.PathLike)
        name = derive_default_name(Path(model).stem + entry.name_suffix) if is_file else entry.default_name
        options = options.model_copy(update={"name": name})
    return export_component(entry.create_component(), source, output_directory, options)
