"""Measures a model's resource usage as `export` does: by compiling its C and running it on the emulated CPU."""

import math

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.quantization import QuantizationOptions
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.verifier import ModelVerifier
from owc_embed.cpus import Cpu
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.model_file import SavedModel
from owc_embed.pipeline.verification import verify_artifact
from owc_embed.training.budget.estimating import CodeForm
from owc_embed.training.budget.limits import ResourceUsage


def measure_usage(
    model: Forest | Graph, rows: NDArray[np.float32], cpu: Cpu, form: CodeForm
) -> tuple[ResourceUsage, str]:
    """Returns the usage and the compiler's name. `rows` is the sample that the model file will store."""
    imported = open_model(SavedModel(model, rows, {}))
    # The search scores each candidate after quantisation, so a limit on that loss would only reject its best one.
    quantization = QuantizationOptions(form.quantize, max_loss=math.inf)
    spec = ModelSpec(imported, CodegenOptions("model", cpu, form.optimize), quantization=quantization)
    result = verify_artifact(ModelVerifier(build_model_artifact(spec)), [cpu]).cpus[cpu.name]
    cost = result.cost
    return ResourceUsage(cost.flash, cost.worst_count, cost.ram + cost.stack), result.compiler
