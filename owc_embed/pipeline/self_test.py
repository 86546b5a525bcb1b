"""Renders NAME_self_test.h and NAME_self_test.c. A test vector is a row of 32-bit words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.templates import render_c_template
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.macros import get_expected_macros

SUFFIX = "_self_test"
_NAN_BOUNDS = np.array([0x7F800001, 0x7FFFFFFF], np.uint32)


@dataclass(frozen=True)
class SelfTest:
    timed_call: str  # the function whose duration the test reports, without the prefix
    members: list[str]  # declarations in the NAME_self_test_memory struct
    vectors: NDArray[np.uint32]


def get_self_test_file_names(name: str) -> tuple[str, str]:
    return f"{name}{SUFFIX}.h", f"{name}{SUFFIX}.c"


def render_self_test(
    artifact: Artifact[Any], options: CodegenOptions, template: str, test: SelfTest, **variables: object
) -> dict[str, str]:
    """`template` extends self_test/source.c.j2 and reads `variables`."""
    header, source = get_self_test_file_names(artifact.name)
    return {
        header: render_c_template("self_test/header.h.j2", options, test=test),
        source: render_c_template(template, options, test=test, macros=get_expected_macros(artifact), **variables),
    }


def encode_floats(values: NDArray) -> NDArray[np.uint32]:
    """Returns the float32 bit patterns, with one row per item of `values`."""
    return np.ascontiguousarray(values, np.float32).view(np.uint32).reshape(len(values), -1)


def encode_bounds(expected: NDArray, error_bound: NDArray | float) -> NDArray[np.uint32]:
    """Returns the minimum and maximum of each value. An `expected` NaN accepts only a positive NaN."""
    centers = expected.astype(float)
    with np.errstate(over="ignore"):
        bounds = encode_floats(np.stack([centers - error_bound, centers + error_bound], axis=-1))
    is_nan = np.isnan(expected).reshape(len(expected), -1).repeat(2, axis=1)
    return np.where(is_nan, np.resize(_NAN_BOUNDS, bounds.shape), bounds)
