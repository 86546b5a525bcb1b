"""`compile`: a model that predicts in Python through its generated C."""

from typing import Any

from owc_embed.api.sources import load_source
from owc_embed.components.model.compiled import CompiledModel, compile_model
from owc_embed.components.model.component import ModelComponent
from owc_embed.components.options import ExportOptions
from owc_embed.cpus import DEFAULT_CPU
from owc_embed.ir.contract import DEFAULT_TOLERANCE


def compile(
    model: Any,
    *,
    quantize: str | None = None,
    max_loss: float | None = None,
    rows: Any = None,
    tolerance: float = DEFAULT_TOLERANCE,
    trust: bool = False,
    compiler: str | None = None,
) -> CompiledModel:
    """Generates C, builds it for the host, and verifies it as `export` does. The arguments are as for `export`."""
    values = {"quantize": quantize, "max_loss": max_loss, "rows": rows, "tolerance": tolerance, "trust": trust}
    # A budget's CPU and optimisation goal concern its microcontroller, not the host.
    options = ExportOptions.from_options({**values, "cpu": DEFAULT_CPU.name, "optimize": "speed"})
    return compile_model(ModelComponent().load_spec(load_source(model), options), compiler)
