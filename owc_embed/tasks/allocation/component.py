"""The component that exports an allocator: a trained one, or the dual solver for a room file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError, format_option
from owc_embed.components.model.report import format_model_report
from owc_embed.components.options import ApplicableOptions, ExportOptions
from owc_embed.ir.model_file import SavedModel
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.pipeline.options import Target
from owc_embed.pipeline.results import ExportResult, Report
from owc_embed.report.check_table import Check
from owc_embed.report.terminal import format_count
from owc_embed.tasks.allocation.artifact import build_allocator_artifact, build_cnn_tflite_artifact
from owc_embed.tasks.allocation.metadata import AllocatorMetadata
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.problem import FEASIBILITY_TOLERANCE, Problems, Status
from owc_embed.tasks.allocation.self_test import generate_allocator_self_test
from owc_embed.tasks.allocation.verifier import AllocatorVerifier, ShareComparison

_APPLICABLE_OPTIONS: ApplicableOptions = {"c": {"rows"}, "tflite": {"rows", "quantize", "max_loss"}}
_SAMPLED_ROOMS = 300


@dataclass(frozen=True)
class AllocatorSpec:
    allocator: Allocator
    rooms: Problems  # representative and feasible
    codegen: CodegenOptions
    target: Target
    max_loss: float | None


class AllocatorComponent:
    metadata_type: type[ComponentMetadata] = AllocatorMetadata

    def load_spec(self, source: Any, options: ExportOptions) -> AllocatorSpec:
        """`source` is a SavedModel, a room file or a dict of its tables. `rows` replace its own rooms."""
        options.check_applicable("an allocator", _APPLICABLE_OPTIONS)
        codegen = options.to_codegen_options()
        if isinstance(source, SavedModel):
            allocator = source.model
            assert isinstance(allocator, Allocator)
            rooms = Problems.from_rows(source.rows, allocator.access_points)
        else:
            allocator, rooms = _create_solver(source)
        if options.rows is not None:
            rooms = _read_rooms(allocator, options.rows)
        if not len(rooms := rooms[rooms.compute_status() == Status.OK]):
            raise OwcError(
                f"Verifying an allocator needs feasible rooms, and there are none. "
                f"Pass some with {format_option('rows')}."
            )
        return AllocatorSpec(allocator, rooms, codegen, options.target, options.max_loss)

    def generate_artifact(self, spec: AllocatorSpec) -> Artifact[Any]:
        if spec.target == "tflite":
            return build_cnn_tflite_artifact(spec.allocator, spec.rooms, spec.codegen.name, spec.max_loss)
        return build_allocator_artifact(spec.allocator, spec.rooms, spec.codegen)

    def generate_self_test(self, spec: AllocatorSpec, artifact: Artifact[AllocatorMetadata]) -> dict[str, str]:
        return generate_allocator_self_test(spec.allocator, spec.rooms, artifact, spec.codegen)

    def create_verifier(self, artifact: Artifact[AllocatorMetadata]) -> AllocatorVerifier:
        return AllocatorVerifier(artifact)

    def format_report(self, result: ExportResult[Any, Any]) -> Report:
        return format_model_report(result) if result.kind == "tflite" else _format_c_report(result)


def _create_solver(source: Any) -> tuple[Allocator, Problems]:
    """Tunes the dual solver on rooms sampled from `source`. The imports load pandas, which `verify` does not need."""
    from owc_embed.tasks.allocation.channel.room_file import load_room
    from owc_embed.tasks.allocation.channel.sampling import draw_problems
    from owc_embed.tasks.allocation.training.trainer import SOLVER_ITERATIONS, tune_for_iterations

    room = load_room(source)
    rooms = draw_problems(room, _SAMPLED_ROOMS, np.random.default_rng(0)).astype(np.float32)
    return tune_for_iterations(Allocator("dual", room.access_points, room.count), rooms, SOLVER_ITERATIONS), rooms


def _read_rooms(allocator: Allocator, rows: Any) -> Problems:
    from owc_embed.tables.reading import open_table
    from owc_embed.tables.table import Table
    from owc_embed.tasks.allocation.table import check_access_point_count, read_feasible_problems

    table = rows if isinstance(rows, Table) else open_table(rows)
    return check_access_point_count(table, read_feasible_problems(table), allocator.access_points).astype(np.float32)


def _format_c_report(result: ExportResult[AllocatorMetadata, ShareComparison]) -> Report:
    assert result.host
    metadata = result.metadata
    host = result.host.outcome
    checks = []
    for name, outcome in ({"host": host} | {name: cpu.outcome for name, cpu in result.cpus.items()}).items():
        checks += [
            Check(name=f"{name} status", reference="NumPy model", rows=outcome.rows, error=0, limit=0),
            Check(
                name=f"{name} shares",
                reference="NumPy model",
                rows=outcome.compared,
                error=outcome.max_error,
                limit=metadata.tolerance,
            ),
            Check(
                name=f"{name} shares",
                reference="constraints",
                rows=outcome.rows - outcome.refused,
                error=outcome.max_violation,
                limit=FEASIBILITY_TOLERANCE,
            ),
        ]
    notes = [
        "Rows are rooms: representative, with other user counts, and with extreme inputs.",
        f"{host.refused:,} are infeasible or invalid, and get that status.",
    ]
    workload = f"{format_count(metadata.users, 'user')} and {format_count(metadata.iterations, 'solver iteration')}"
    return Report(metadata.summary, checks, notes, [f"Counts are for {workload}."])
