"""Builds an allocator's artifacts: C with its test vectors, or the CNN alone as TFLite."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError, format_option
from owc_embed.components.model.loading import open_model
from owc_embed.ir.model_file import SavedModel
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.macros import record_macros
from owc_embed.tasks.allocation.c_code import describe_allocator, generate_allocator_c
from owc_embed.tasks.allocation.metadata import AllocatorMetadata
from owc_embed.tasks.allocation.methods import cnn
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.methods.cnn_graph import build_cnn_graph, build_graph_rows
from owc_embed.tasks.allocation.methods.solvers import TUNED_ITERATIONS
from owc_embed.tasks.allocation.problem import MAX_USERS, Problems
from owc_embed.tasks.allocation.variations import generate_edge_cases, resample_users

_REPRESENTATIVE_ROOMS = 200
_RESAMPLED_ROOMS = 20
_EXTREME_ROOMS = 2
_CALIBRATION_ROOMS = 500
_TOLERANCE = 1e-3  # of a share in C, against NumPy
_MAX_ROUNDING_ERROR = 1e-4  # of a share in NumPy's float32, against float64; above it a room is not compared


def build_allocator_artifact(
    allocator: Allocator, rooms: Problems, options: CodegenOptions
) -> Artifact[AllocatorMetadata]:
    metadata = AllocatorMetadata(
        summary=describe_allocator(allocator),
        access_points=allocator.access_points,
        users=rooms.users,
        iterations=allocator.iterations,
        tolerance=_TOLERANCE,
    )
    sources = generate_allocator_c(allocator, options)
    artifact = Artifact(
        options.name, "allocator", options.cpu.name, sources, metadata, _create_vectors(allocator, rooms)
    )
    return record_macros(artifact, {f"{options.name.upper()}_ITERATIONS": allocator.iterations})


def build_cnn_tflite_artifact(
    allocator: Allocator, rooms: Problems, name: str, max_loss: float | None
) -> Artifact[Any]:
    """The file is fixed to the user count of `rooms`."""
    from owc_embed.components.model.tflite_artifact import build_tflite_artifact  # needs the tflite extra

    if allocator.method != "cnn":
        raise OwcError(
            f"Of the allocators, only the CNN exports as TFLite. Train with {format_option('model', 'cnn')}, "
            f"or use {format_option('target', 'c')}."
        )
    network = SavedModel(build_cnn_graph(allocator, rooms.users), build_graph_rows(rooms[:_CALIBRATION_ROOMS]), {})
    artifact = build_tflite_artifact(open_model(network), None, name, max_loss)
    constants = ", ".join(
        f"{value:g} for {feature}" for feature, value in zip(cnn.FEATURES, cnn.HALF_SATURATION, strict=True)
    )
    notes = [
        *artifact.metadata.notes,
        f"The file is the network alone, for {rooms.users} users. Each input is x / (x + h), with h = {constants}.",
        "An output times its access point's capacity is a share. These are NOT yet feasible: only the C repairs them.",
    ]
    return replace(artifact, metadata=artifact.metadata.model_copy(update={"notes": notes}))


def _create_vectors(allocator: Allocator, rooms: Problems) -> dict[str, NDArray]:
    """Returns the groups that AllocatorVerifier describes."""
    generator = np.random.default_rng(0)
    representative = rooms[:_REPRESENTATIVE_ROOMS]
    # Each group is (rooms, iterations, whether its shares are compared).
    groups = [
        (representative, allocator.iterations, True),
        (representative[:_RESAMPLED_ROOMS], TUNED_ITERATIONS + 4, True),
    ]
    for user_count in sorted({1, 2, rooms.users, MAX_USERS}):
        resampled = resample_users(rooms, user_count, _RESAMPLED_ROOMS, generator)
        edge_cases = generate_edge_cases(resampled[:_EXTREME_ROOMS], generator)
        groups += [(resampled, 0 if allocator.iterations else 2, True), (edge_cases, 0, False), (edge_cases, 2, False)]
    vectors: dict[str, NDArray] = {"iterations": np.array([iterations for _, iterations, _ in groups])}
    for index, (problems, iterations, is_compared) in enumerate(groups):
        vectors[f"rooms{index}"] = problems.to_rows()
        if is_compared:
            shares, rounding_errors = compute_reference_shares(allocator, problems, iterations)
            shares[rounding_errors > _MAX_ROUNDING_ERROR] = np.nan
            vectors[f"expected{index}"] = shares.astype(np.float32)
    return vectors


def compute_reference_shares(allocator: Allocator, rooms: Problems, iterations: int) -> tuple[NDArray, NDArray]:
    """Returns the float64 shares, and for each of the float32 `rooms` the largest error of float32 arithmetic."""
    shares, _ = allocator.allocate(rooms.astype(float), iterations)
    float32_shares, _ = allocator.allocate(rooms, iterations)
    return shares, np.abs(shares - float32_shares).max((1, 2))
