"""Verifies an exported model against its stored test vectors, and measures its cost."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import VerificationError
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.comparison import OutputComparator, OutputComparison, Predictions
from owc_embed.components.model.interface_vectors import RangeVectors, get_expected_labels
from owc_embed.components.model.metadata import ModelMetadata
from owc_embed.components.model.runner import MAX_ROWS_PER_CALL, ModelRunner, ModelSources
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.results import CpuCost, Latency, measure_median_latency
from owc_embed.toolchain.executor import Executor, Measurement, Program, TargetExecutor

_MIN_EMULATED_ROWS = 8
_MAX_TIMED_ROWS = 1000
_EDITED_ROWS_PER_CALL = 32  # keeps a call of correct code far below the timeout for edited code
_MAX_CYCLES_PER_CALL = 50_000_000  # far below the emulator's limit for an infinite loop
_LATENCY_ROWS = 2000
_LATENCY_VALUES = 50_000
_PRINTED_LABEL_EXCESS = 80  # bytes of a label beyond its expected length that an error shows


class ModelVerifier:
    """OutputComparator describes the vectors. The first `typical_rows` give the mean cycles."""

    def __init__(self, artifact: Artifact[ModelMetadata]) -> None:
        if not _has_complete_vectors(artifact):
            raise artifact.create_corruption_error()
        self.artifact = artifact
        self._metadata = artifact.metadata
        self._rows = artifact.vectors["rows"]
        self._comparator = OutputComparator(artifact.metadata, artifact.vectors, f"{artifact.name}.c")
        self._model = ModelSources(
            artifact.name,
            artifact.sources,
            len(artifact.metadata.inputs),
            len(artifact.metadata.outputs),
            classifies="classes" in artifact.vectors,
            has_in_range="range_values" in artifact.vectors,
            has_label_texts="label_texts" in artifact.vectors,
            integer_call=artifact.metadata.integer_call,
        )

    def render_harness(self) -> Program:
        return replace(self._model.render_harness(), host_flags=(self._metadata.host_optimisation,))

    def verify_outputs(
        self, executor: Executor, cycle_budget: int | None, host_outcome: OutputComparison | None
    ) -> OutputComparison:
        runner = ModelRunner(self._model, executor)
        if cycle_budget is None or host_outcome is None:
            rows_per_call = _EDITED_ROWS_PER_CALL if self.artifact.from_disk else MAX_ROWS_PER_CALL
            comparison = self._comparator.compare_outputs(runner.run(self._rows, rows_per_call))
            self._verify_labels(runner)
            return comparison.model_copy(update={"range_rows": self._verify_in_range(runner)})

        row_cycles = runner.measure_cost(self._rows[0]).cycles_or_instructions
        indices = select_evenly_spaced(len(self._rows), max(cycle_budget // row_cycles, _MIN_EMULATED_ROWS))
        predictions = runner.run(self._rows[indices], _MAX_CYCLES_PER_CALL // row_cycles)
        if self._metadata.same_bits:
            expected = Predictions(host_outcome.predictions.outputs[indices], host_outcome.predictions.labels[indices])
            if len(differing_rows := predictions.find_differing_rows(expected)):
                problem = f"{executor.name} gives other bits than the host"
                raise self._comparator.create_error(problem, indices[differing_rows])
        comparator = OutputComparator(
            self._metadata, self.artifact.vectors, f"{self.artifact.name}.c on {executor.name}"
        )
        return comparator.compare_outputs(predictions, indices)

    def measure_cost(self, executor: TargetExecutor, cycle_budget: int) -> CpuCost:
        runner = ModelRunner(self._model, executor)
        affordable_rows = max(
            cycle_budget // runner.measure_cost(self._rows[0]).cycles_or_instructions, _MIN_EMULATED_ROWS
        )
        timed_count = min(_MAX_TIMED_ROWS, affordable_rows // 4)
        representative_rows = self._rows[select_evenly_spaced(self._metadata.typical_rows, timed_count)]
        other_rows = self._rows[select_evenly_spaced(len(self._rows), timed_count)]
        ram = runner.work_size + executor.static_ram

        def measure_rows(measure_row: Callable[[NDArray[np.float32]], Measurement], flash: int) -> CpuCost:
            representative = list(map(measure_row, representative_rows))
            return CpuCost.from_measurements(representative, list(map(measure_row, other_rows)), flash, ram)

        cost = measure_rows(runner.measure_cost, executor.flash)
        if function := self._model.integer_function:
            integer_cost = measure_rows(runner.measure_integer_cost, executor.standalone_flash[function])
            return cost.model_copy(update={"integer_call": integer_cost})
        return cost

    def measure_latency(self, executor: Executor) -> Latency:
        runner = ModelRunner(self._model, executor)
        input_count = self._model.input_count
        row_count = max(min(_LATENCY_ROWS, _LATENCY_VALUES // input_count), 1)
        rows = np.resize(self._rows[: self._metadata.typical_rows], (row_count, input_count))
        return measure_median_latency(lambda: runner.measure_batch(rows), row_count)

    def _verify_labels(self, runner: ModelRunner) -> None:
        name = self.artifact.name
        for index, expected in enumerate(get_expected_labels(self.artifact.vectors)):
            if (actual := runner.read_label(index, len(expected) + _PRINTED_LABEL_EXCESS)) != expected:
                raise VerificationError(
                    f"{name}.c fails its check: {name}_labels[{index}] is {actual.decode(errors='replace')!r}, "
                    f"expected {expected.decode()!r}."
                )

    def _verify_in_range(self, runner: ModelRunner) -> int:
        """Calls NAME_in_range on both sides of each input's limits, and on NaN. Returns the number of calls."""
        if (vectors := RangeVectors.from_arrays(self.artifact.vectors)) is None:
            return 0
        name = self.artifact.name
        for (index, case), value in np.ndenumerate(vectors.values):
            row = vectors.base_row.copy()
            row[index] = value
            expected = int(vectors.expected[index, case])
            if (actual := runner.call_in_range(row)) != expected:
                raise VerificationError(
                    f"{name}.c fails its check: {name}_in_range returns {actual}, expected {expected}, "
                    f"for {self._metadata.inputs[index]!r} = {value:.9g} and every other input at its minimum."
                )
        return vectors.values.size


def _has_complete_vectors(artifact: Artifact[ModelMetadata]) -> bool:
    vectors = artifact.vectors
    metadata = artifact.metadata
    row_count = len(np.atleast_1d(vectors.get("rows", ())))
    output_shape = (row_count, len(metadata.outputs))
    shapes = {"rows": (row_count, len(metadata.inputs)), "expected": output_shape, "allowed": output_shape}
    groups = ({"exact_rows", "exact", "exact_allowed"}, {"range_base_row", "range_values", "range_expected"})
    return (
        all(key in vectors and vectors[key].shape == shape for key, shape in shapes.items())
        and all(group <= vectors.keys() or group.isdisjoint(vectors) for group in groups)
        and ("classes" in vectors) == bool(metadata.label_values)
        and metadata.typical_rows <= row_count
        and len(metadata.output_ranges) == len(metadata.outputs)
    )
