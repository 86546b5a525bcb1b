"""Every kind of model, through the layouts, CPUs and compilers. OWC_EMBED_EXHAUSTIVE=1 tries each layout on all."""

import os

import numpy as np
import pytest

from owc_embed.api.compile import compile as compile_model
from owc_embed.components.model.verifier import ModelVerifier
from owc_embed.cpus import find_cpu
from owc_embed.importers.load import import_estimator
from owc_embed.pipeline.verification import verify_artifact
from tests.artifacts import (
    generate_model_artifact,
)
from tests.importers.probing import encode_training_rows
from tests.model_zoo import ZOO
from tests.support import need_tool

LAYOUTS = ("speed", "size", "m2cgen", "batch")
ROTATION = ("speed", "size", "batch", "speed", "size", "m2cgen")
CYCLE_BUDGETS = {"speed": 100_000, "size": 200_000, "m2cgen": 1_000_000}  # for 16 rows of the slowest model
# Cortex-M4 has its own assembly, so it comes up most. The length shares no factor with the rotation's.
BUILDS = (
    ("cortex-m4", None),
    ("cortex-m0plus", None),
    ("cortex-m4", "clang"),
    ("cortex-m4", None),
    ("rv32imc", None),
    ("cortex-m4", None),
    ("cortex-m3", None),
)
CASES = [
    (name, layout, *BUILDS[index % len(BUILDS)])
    for index, name in enumerate(ZOO)
    for layout in (LAYOUTS if os.environ.get("OWC_EMBED_EXHAUSTIVE") else [ROTATION[index % len(ROTATION)]])
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "layout", "cpu", "compiler"), CASES)
def test_export_meets_the_accuracy_contract(name, layout, cpu, compiler):
    estimator, x = ZOO[name]()
    imported = import_estimator(estimator)
    rows = encode_training_rows(x, imported.model.signature)
    compiler = compiler and need_tool(compiler)
    if layout == "batch":
        compiled = compile_model(imported, compiler=compiler)
        expected = imported.predict_reference(rows).outputs
        outputs = (compiled.predict_proba if imported.model.signature.labels else compiled.predict)(x)
        magnitude = np.abs(expected).max()
        np.testing.assert_allclose(outputs.reshape(expected.shape), expected, rtol=0, atol=2e-4 * magnitude)
        return
    options = {"engine": layout} if layout == "m2cgen" else {"optimize": layout}
    verifier = ModelVerifier(generate_model_artifact(imported, cpu=cpu, rows=x, **options))
    result = verify_artifact(verifier, [find_cpu(cpu)], CYCLE_BUDGETS[layout], compiler, compiler).to_dict()
    assert result["given_rows"] == len(x)
    assert result["host"]["max_error_of_range"] <= 1e-4
    assert result["cores"][cpu]["checked"] >= 16
