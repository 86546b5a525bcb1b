"""Verifies an exported allocator against its constraints and its NumPy model, and measures its cost."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import VerificationError
from owc_embed.common.record import Record
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.results import CpuCost, Latency, measure_median_latency
from owc_embed.tasks.allocation.metadata import AllocatorMetadata
from owc_embed.tasks.allocation.problem import FEASIBILITY_TOLERANCE, Problems, Status
from owc_embed.tasks.allocation.runner import AllocatorRunner, render_allocator_harness
from owc_embed.toolchain.executor import Executor, Program, TargetExecutor


class ShareComparison(Record):
    rows: int  # rooms
    compared: int  # with the NumPy model's shares
    refused: int  # infeasible or invalid
    max_error: float
    max_violation: float

    @property
    def row_count(self) -> int:
        return self.rows


@dataclass(frozen=True)
class _Group:
    problems: Problems
    iterations: int
    expected: NDArray[np.float32]  # NaN for a room whose shares only need to be feasible

    def select_within_budget(self, runner: AllocatorRunner, cycle_budget: int) -> _Group:
        (first,) = runner.measure_rooms(self.problems[:1], self.iterations)
        indices = select_evenly_spaced(len(self.problems), cycle_budget // first.cycles_or_instructions)
        return _Group(self.problems[indices], self.iterations, self.expected[indices])


class AllocatorVerifier:
    """The vectors are groups: `roomsN`, `iterations[N]` and optionally `expectedN`.

    Group 0 has the representative rooms, which give the cycles and get half of a cycle budget.
    """

    def __init__(self, artifact: Artifact[AllocatorMetadata]) -> None:
        self.artifact = artifact
        self._groups = []
        try:
            for index, iterations in enumerate(artifact.vectors["iterations"].tolist()):
                problems = Problems.from_rows(artifact.vectors[f"rooms{index}"], artifact.metadata.access_points)
                expected = artifact.vectors.get(f"expected{index}", np.full_like(problems.rates, np.nan))
                self._groups.append(_Group(problems, iterations, expected.reshape(problems.rates.shape)))
            self._representative = self._groups[0]
        except (KeyError, ValueError, TypeError, IndexError) as error:
            raise artifact.create_corruption_error() from error

    def render_harness(self) -> Program:
        return render_allocator_harness(self.artifact.name, self.artifact.sources, self.artifact.metadata.access_points)

    def verify_outputs(
        self, executor: Executor, cycle_budget: int | None, host_outcome: ShareComparison | None
    ) -> ShareComparison:
        runner = AllocatorRunner(executor)
        groups = self._groups
        if cycle_budget is not None:
            groups = [
                self._representative.select_within_budget(runner, cycle_budget // 2),
                *(group.select_within_budget(runner, cycle_budget // (2 * len(groups))) for group in groups[1:]),
            ]
        comparisons = [self._verify_group(runner, group) for group in groups]
        return ShareComparison(
            rows=sum(comparison.rows for comparison in comparisons),
            compared=sum(comparison.compared for comparison in comparisons),
            refused=sum(comparison.refused for comparison in comparisons),
            max_error=max(comparison.max_error for comparison in comparisons),
            max_violation=max(comparison.max_violation for comparison in comparisons),
        )

    def measure_cost(self, executor: TargetExecutor, cycle_budget: int) -> CpuCost:
        runner = AllocatorRunner(executor)
        group = self._representative.select_within_budget(runner, cycle_budget // 2)
        measurements = runner.measure_rooms(group.problems, group.iterations)
        return CpuCost.from_measurements(measurements, [], executor.flash, runner.work_size + executor.static_ram)

    def measure_latency(self, executor: Executor) -> Latency:
        runner = AllocatorRunner(executor)
        problems = self._representative.problems
        iterations = self._representative.iterations
        return measure_median_latency(lambda: runner.measure_batch(problems, iterations), len(problems))

    def _verify_group(self, runner: AllocatorRunner, group: _Group) -> ShareComparison:
        problems = group.problems
        shares, statuses = runner.run(problems, group.iterations)
        is_ok = statuses == Status.OK
        violations = problems[is_ok].compute_violation(shares[is_ok])
        max_violation = float(violations.max(initial=0))
        errors = np.nan_to_num(np.abs(shares - group.expected)).max((1, 2))
        for is_wrong, problem in (
            (statuses != problems.compute_status(), "it returns the wrong status"),
            (~np.isnan(shares[~is_ok]).all((1, 2)), "it writes shares although it returns an error status"),
            (~(violations <= FEASIBILITY_TOLERANCE), f"its shares violate a constraint by {max_violation:.2g}"),
            (errors > self.artifact.metadata.tolerance, f"a share is {errors.max():.2g} from the NumPy model's"),
        ):
            if is_wrong.any():
                raise VerificationError(
                    f"{self.artifact.name}.c fails its check on {runner.executor.name}. In {is_wrong.sum():,} of "
                    f"{len(problems):,} rooms (users: {problems.users}, iterations: {group.iterations}), {problem}."
                )
        return ShareComparison(
            rows=len(problems),
            compared=int(np.isfinite(group.expected[:, 0, 0]).sum()),
            refused=int(np.count_nonzero(statuses)),
            max_error=float(errors.max()),
            max_violation=max_violation,
        )
