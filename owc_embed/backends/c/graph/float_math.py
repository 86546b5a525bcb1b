"""Selects the shared C functions that float kernels call."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.backends.c.graph.kernel import KernelOptions

MathFunction = Literal["exp", "expm1", "tanh", "abs", "log", "sqrt"]
MAX_UNCOMPENSATED_TERMS = 512  # a longer running sum loses more than a few bits
MATH_HEADER = "graph/math/header.c.j2"


def has_hardware_reals(options: KernelOptions) -> bool:
    """Whether the CPU has instructions for `options.real`. Its FPU, if any, is single precision."""
    return options.cpu.has_fpu and options.real == "float"


def select_math_helpers(options: KernelOptions, function: MathFunction) -> tuple[str, ...]:
    """Returns the templates that define NAME_`function`; for log and sqrt, the one that includes <math.h>."""
    if function in ("log", "sqrt"):
        return (MATH_HEADER,)
    if function == "abs":
        return ("graph/math/abs.c.j2",)
    exp: tuple[str, ...]
    expm1: tuple[str, ...]
    if has_hardware_reals(options):
        exp = ("graph/math/reduce.c.j2", "graph/math/exp_fpu.c.j2")
        expm1 = (*exp, "graph/math/expm1_fpu.c.j2")
        tanh: tuple[str, ...] = ("graph/math/reduce.c.j2", "graph/math/tanh_fpu.c.j2")
    else:
        if options.real == "float":
            exp = ("graph/math/exp_integer.c.j2",)
            near_zero = "model/expm1.c.j2"
        else:
            exp = (MATH_HEADER, "graph/math/exp_double.c.j2")
            near_zero = "graph/math/expm1_double.c.j2"
        expm1 = (*exp, near_zero)
        tanh = (*expm1, "graph/math/tanh.c.j2")
    return {"exp": exp, "expm1": expm1, "tanh": tanh}[function]


def select_constant_helpers(options: KernelOptions, *constants: ArrayLike) -> tuple[str, ...]:
    """Returns the template that includes <math.h> if one of `constants` is not finite, and so has no literal."""
    largest = np.finfo(np.float32 if options.real == "float" else np.float64).max
    return () if all((np.abs(np.asarray(values, float)) <= largest).all() for values in constants) else (MATH_HEADER,)
