"""Generates an allocator's NAME.h and NAME.c."""

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.templates import render_c_template
from owc_embed.tasks.allocation.methods import cnn, compact, solvers
from owc_embed.tasks.allocation.methods.allocator import DIVERGENCE_LIMIT, MAX_ITERATIONS, Allocator
from owc_embed.tasks.allocation.problem import LIMITS, MAX_USERS, MIN_GAIN, TINY

_MAX_STRIP_WIDTH = 8  # three values for each access point then fit the 32 registers of an FPU
# The arrays of the C request: member name, element count and maximum value.
_REQUEST_ARRAYS = (
    ("rates", "users * POINTS", LIMITS["rates"]),
    ("weights", "users", LIMITS["weights"]),
    ("least", "users", LIMITS["min_demands"]),
    ("most", "users", LIMITS["max_demands"]),
    ("capacities", "POINTS", LIMITS["capacities"]),
)
_METHOD_DESCRIPTIONS = {
    "uniform": "the uniform rule",
    "dual": "dual decomposition",
    "compact": "a compact network",
    "cnn": "a CNN",
}


def describe_allocator(allocator: Allocator) -> str:
    size = f" of {allocator.weight_count} weights" if allocator.weights else ""
    return f"shares {allocator.access_points} access points by {_METHOD_DESCRIPTIONS[allocator.method]}{size}"


def generate_allocator_c(allocator: Allocator, options: CodegenOptions) -> dict[str, str]:
    """Returns the text of NAME.h and NAME.c by file name. The CPU and the goal in `options` do not affect the code."""
    access_point_count = allocator.access_points
    work = {"inverse": MAX_USERS * access_point_count}
    work |= dict.fromkeys(("used", "by_user", "user_scratch"), MAX_USERS)
    work |= dict.fromkeys(("loads", "by_point", "point_scratch"), access_point_count)
    if allocator.method == "cnn":
        work |= {"user_pool": MAX_USERS * cnn.CHANNELS, "point_pool": access_point_count * cnn.CHANNELS}
    values = {
        "allocator": allocator,
        "weights": {part: values.tolist() for part, values in allocator.weights.items()},
        "gain_offset": compact.compute_gain_offset(allocator.weights)[0] if allocator.method == "compact" else None,
        "summary": describe_allocator(allocator),
        "points": access_point_count,
        "width": max(width for width in range(1, _MAX_STRIP_WIDTH + 1) if access_point_count % width == 0),
        "work": work,
        "limits": LIMITS,
        "request_arrays": _REQUEST_ARRAYS,
        "max_users": MAX_USERS,
        "max_iterations": MAX_ITERATIONS,
        "min_gain": MIN_GAIN,
        "tiny": TINY,
        "divergence_limit": DIVERGENCE_LIMIT,
        "safe_steps": solvers.SAFE_STEPS,
        "tuned_iterations": solvers.TUNED_ITERATIONS,
        "compact": compact,
        "cnn": cnn,
    }
    templates = {f"{options.name}.h": "allocation/header.h.j2", f"{options.name}.c": "allocation/source.c.j2"}
    return {file: render_c_template(template, options, **values) for file, template in templates.items()}
