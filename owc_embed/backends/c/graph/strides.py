"""Loop nests that iterate over several arrays at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Loop:
    counter: str
    count: int
    steps: tuple[int, ...]  # elements, in each array


def compute_strides(shape: Sequence[int]) -> list[int]:
    """Returns the row-major strides of `shape`. An axis of size 1 has stride 0, so that it broadcasts."""
    return [math.prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape)]


def plan_loop_nest(shape: Sequence[int], *arrays: Sequence[int], counter: str = "i") -> list[Loop]:
    """Returns the fewest loops, at least one, that cover `shape`. Each of `arrays` is one array's strides."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    for count, steps in zip(shape, zip(*arrays, strict=True), strict=True):
        if axes and axes[-1][1] == tuple(step * count for step in steps):
            axes[-1] = (axes[-1][0] * count, steps)
        elif count > 1:
            axes.append((count, steps))
    if len(axes) < 2:
        return [Loop(counter, *(axes[0] if axes else (1, (1,) * len(arrays))))]
    return [Loop(f"{counter}{depth}", count, steps) for depth, (count, steps) in enumerate(axes)]
