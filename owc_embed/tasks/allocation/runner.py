"""Calls an exported allocator through an executor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.templates import render_template
from owc_embed.tasks.allocation.problem import Problems
from owc_embed.toolchain.executor import Buffer, Executor, Measurement, Program

type Allocations = tuple[NDArray[np.float32], NDArray[np.int32]]  # shares, NaN where the C wrote none; and statuses

_DECLARATIONS = """
uint32_t owc_harness_work_size(void);
void owc_harness_run(void *rows, uint32_t room_count, uint32_t users, uint32_t iterations, void *shares,
                     void *statuses, void *work);
"""
_POISON_BYTE = 0xFF  # NaN in every float, because the code must not rely on the contents of its work memory


def render_allocator_harness(name: str, sources: Mapping[str, str], access_points: int) -> Program:
    harness = render_template("harness/allocator.c.j2", name, access_points=access_points)
    return Program({**sources, "owc-harness.c": harness}, _DECLARATIONS, ("owc_harness_run", "owc_harness_work_size"))


class AllocatorRunner:
    """`executor` has loaded an allocator's harness."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.work_size = executor.call_function("owc_harness_work_size")
        self._work = executor.allocate_buffer(np.full(self.work_size, _POISON_BYTE, np.uint8))

    def run(self, problems: Problems, iterations: int) -> Allocations:
        """Makes one call per room, so that no call comes near an executor's timeout."""
        shares = np.full(problems.rates.shape, np.nan, np.float32)
        statuses = np.zeros(len(problems), np.int32)
        row_buffer, share_buffer, status_buffer, arguments = self._prepare_call(problems[:1], iterations)
        for index, row in enumerate(problems.to_rows()):
            self.executor.write_buffer(row_buffer, row[None])
            self.executor.write_buffer(share_buffer, shares[index][None])
            self.executor.call_function("owc_harness_run", *arguments)
            shares[index] = self.executor.read_buffer(share_buffer)[0]
            statuses[index] = self.executor.read_buffer(status_buffer)[0]
        return shares, statuses

    def measure_rooms(self, problems: Problems, iterations: int) -> list[Measurement]:
        """Measures each room, including the few cycles in which the harness fills in the request."""
        row_buffer, _, _, arguments = self._prepare_call(problems[:1], iterations)
        measurements = []
        for row in problems.to_rows():
            self.executor.write_buffer(row_buffer, row[None])
            measurements.append(self.executor.measure_call("owc_harness_run", *arguments))
        return measurements

    def measure_batch(self, problems: Problems, iterations: int) -> Measurement:
        """Measures one loop over all rooms."""
        *_, arguments = self._prepare_call(problems, iterations)
        return self.executor.measure_call("owc_harness_run", *arguments)

    def _prepare_call(self, problems: Problems, iterations: int) -> tuple[Buffer, Buffer, Buffer, tuple[Any, ...]]:
        """Returns the buffers of the rows, shares and statuses, and the arguments of owc_harness_run."""
        rows = self.executor.allocate_buffer(np.array(problems.to_rows(), np.float32, order="C"))
        shares = self.executor.allocate_buffer(np.zeros(problems.rates.shape, np.float32))
        statuses = self.executor.allocate_buffer(np.zeros(len(problems), np.int32))
        counts = (len(problems), problems.users, iterations)
        return rows, shares, statuses, (rows.pointer, *counts, shares.pointer, statuses.pointer, self._work.pointer)
