"""The export options stored in a model trained to a budget, so that a default export has the confirmed cost."""

import math
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from owc_embed.backends.c.options import OptimizationGoal
from owc_embed.common.errors import OwcError, format_option
from owc_embed.components.model.quantization import QuantizationOptions
from owc_embed.components.options import ExportOptions
from owc_embed.cpus import CPUS_AND_PARTS, DEFAULT_CPU, Cpu
from owc_embed.ir.graph import DType
from owc_embed.ir.model_file import SavedModel

QUANTIZATIONS: tuple[DType, ...] = ("int8", "int16")


class _StoredDefaults(BaseModel, extra="forbid", defer_build=True):
    cpu: str
    optimize: OptimizationGoal
    quantize: Literal["int8", "int16"] | None


class ExportDefaults(NamedTuple):
    cpu: Cpu = DEFAULT_CPU
    optimize: OptimizationGoal = "speed"
    quantize: DType | None = None

    def resolve_quantization(self, options: ExportOptions) -> QuantizationOptions:
        """The budget's own quantisation has no default `max_loss`, because `train` scored the model as exported."""
        budget_dtype = self.quantize if options.target in ("c", "verilog") else None
        dtype = None if options.quantize == "none" else options.quantize or budget_dtype
        if options.max_loss is not None and dtype is None and options.target != "tflite":
            raise OwcError(f"{format_option('max_loss')} applies only together with {format_option('quantize')}.")
        is_budget_quantization = dtype is not None and dtype == budget_dtype and options.rows is None
        max_loss = math.inf if options.max_loss is None and is_budget_quantization else options.max_loss
        return QuantizationOptions(dtype, max_loss)


def read_export_defaults(source: object) -> ExportDefaults:
    """Only a SavedModel has defaults of its own. Its metadata comes from a file, so it is validated here."""
    if not isinstance(source, SavedModel) or (fields := source.metadata.get("export")) is None:
        return ExportDefaults()
    try:
        stored = _StoredDefaults.model_validate(fields)
        return ExportDefaults(CPUS_AND_PARTS[stored.cpu], stored.optimize, stored.quantize)
    except (ValidationError, KeyError) as error:
        raise OwcError(
            "The export options in the model file are corrupt, or are from a later release. Train the model again."
        ) from error
