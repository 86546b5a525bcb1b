"""Creates the vectors of an allocator's self-test from the NumPy model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.self_test import SelfTest, encode_bounds, encode_floats, render_self_test
from owc_embed.tasks.allocation.artifact import compute_reference_shares
from owc_embed.tasks.allocation.metadata import AllocatorMetadata
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.methods.solvers import TUNED_ITERATIONS
from owc_embed.tasks.allocation.problem import Problems
from owc_embed.tasks.allocation.variations import resample_users

_USER_COUNT = 3
_CANDIDATE_ROOMS = 12


def generate_allocator_self_test(
    allocator: Allocator, rooms: Problems, artifact: Artifact[AllocatorMetadata], options: CodegenOptions
) -> dict[str, str]:
    """Each iteration count gets one room: the candidate where float32 is closest to float64."""
    generator = np.random.default_rng(0)
    iteration_counts = sorted({0, 2, allocator.iterations, TUNED_ITERATIONS + 4})
    rows = []
    expected = []
    for iterations in iteration_counts:
        candidates = resample_users(rooms, _USER_COUNT, _CANDIDATE_ROOMS, generator)
        shares, rounding_errors = compute_reference_shares(allocator, candidates, iterations)
        index = np.nanargmin(rounding_errors)
        rows.append(candidates.to_rows()[index])
        expected.append(shares[index])
    tolerance = artifact.metadata.tolerance
    return render_allocator_self_test(
        artifact, options, iteration_counts, np.array(rows), np.array(expected), tolerance
    )


def render_allocator_self_test(
    artifact: Artifact[Any],
    options: CodegenOptions,
    iteration_counts: Sequence[int],
    rows: NDArray,
    shares: NDArray,
    tolerance: float,
) -> dict[str, str]:
    """`shares` has shape (rooms, users, access points)."""
    members = [f"{artifact.name}_work work", f"float room[{rows.shape[1]}]", f"float shares[{shares[0].size}]"]
    columns = [np.array(iteration_counts, np.uint32), encode_floats(rows), encode_bounds(shares, tolerance)]
    test = SelfTest("allocate", members, np.column_stack(columns))
    return render_self_test(artifact, options, "self_test/allocator.c.j2", test, user_count=shares.shape[1])
