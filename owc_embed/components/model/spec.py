"""A model together with the export options that apply to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.model.graph_vectors import PreparedGraph, prepare_graph
from owc_embed.components.model.quantization import NO_QUANTIZATION, QuantizationOptions
from owc_embed.importers.imported import ImportedModel
from owc_embed.ir.contract import DEFAULT_TOLERANCE
from owc_embed.pipeline.options import Target


@dataclass(frozen=True, eq=False)
class ModelSpec:
    imported: ImportedModel
    codegen: CodegenOptions
    user_rows: NDArray[np.float32] | None = None
    tolerance: float = DEFAULT_TOLERANCE
    quantization: QuantizationOptions = NO_QUANTIZATION
    engine: Literal["owc", "m2cgen"] = "owc"
    target: Target = "c"
    # Verilog only
    input_bits: int | None = None
    signed_inputs: bool = False
    multipliers: int | None = None

    @cached_property
    def prepared_graph(self) -> PreparedGraph:
        """The simplified and possibly quantised graph, which the artifact and its self-test share."""
        return prepare_graph(self.imported, self.user_rows, self.tolerance, self.quantization)
