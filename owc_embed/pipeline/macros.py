"""Records the numeric macros of an exported header, and verifies them by compiling it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from owc_embed.backends.templates import render_template
from owc_embed.common.errors import VerificationError
from owc_embed.common.record import Record
from owc_embed.pipeline.artifact import Artifact
from owc_embed.toolchain.driver import Compiler
from owc_embed.toolchain.host import load_library

_NUMERIC_MACRO = re.compile(r"^#define (\w+) \(?(-?\d[\d.]*(?:e[-+]?\d+)?)(f?)\)?(?: /\*|$)", re.MULTILINE)


def record_macros[Metadata: Record](artifact: Artifact[Metadata], expected: Mapping[str, float]) -> Artifact[Metadata]:
    """Adds every numeric macro of NAME.h to the vectors.

    `expected` has values computed independently of the header. They take precedence, so that a wrong header fails.
    """
    macros = {
        name: expected.get(name, float(np.float32(value) if suffix else value))
        for name, value, suffix in _NUMERIC_MACRO.findall(artifact.sources[f"{artifact.name}.h"])
    }
    vectors = {"macro_names": np.array(list(macros)), "macro_values": np.array(list(macros.values()), float)}
    return replace(artifact, vectors=artifact.vectors | vectors)


def get_expected_macros(artifact: Artifact[Any]) -> dict[str, float]:
    """Returns the recorded macros. An export from a release that did not record them has none."""
    if "macro_names" not in artifact.vectors:
        return {}
    names = artifact.vectors["macro_names"].tolist()
    values = artifact.vectors.get("macro_values", np.array([])).tolist()
    if len(names) != len(values) or not all(re.fullmatch(r"\w+", str(name), re.ASCII) for name in names):
        raise artifact.create_corruption_error()
    return dict(zip(names, values, strict=True))


def verify_macros(artifact: Artifact[Any], compiler: Compiler) -> int:
    """Compiles the header, compares each macro with its recorded value, and returns the number of macros."""
    if not (macros := get_expected_macros(artifact)):
        return 0
    header = f"{artifact.name}.h"
    sources = {
        header: artifact.sources[header],
        "owc-macros.c": render_template("harness/macros.c.j2", artifact.name, macros=macros),
    }
    library = load_library(sources, f"extern const double owc_macros[{len(macros)}][2];", compiler)
    for (name, expected), (is_defined, actual) in zip(macros.items(), library.lib.owc_macros, strict=True):
        if not is_defined or actual != expected:
            state = f"{actual:.9g}" if is_defined else "undefined"
            raise VerificationError(f"{header} fails its check: {name} is {state}, expected {expected:.9g}.")
    return len(macros)
