"""Calls an exported model through an executor."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.templates import render_template
from owc_embed.components.model.comparison import Predictions
from owc_embed.toolchain.executor import Buffer, Executor, Measurement, Program

_DECLARATIONS = """
uint32_t owc_harness_work_size(void);
void owc_harness_run(void *x, void *y, void *labels, uint32_t row_count, void *work);
int owc_harness_in_range(void *x);
uint32_t owc_harness_copy_label(uint32_t index, void *text, uint32_t capacity);
"""
_POISON_BYTE = 0xA5  # the initial work memory, because the code must not rely on zeros
MAX_ROWS_PER_CALL = 4096
_MAX_VALUES_PER_CALL = 1 << 20
_ROWS_PER_THREAD = 50_000


@dataclass(frozen=True)
class ModelSources:
    name: str
    sources: Mapping[str, str]
    input_count: int
    output_count: int
    classifies: bool
    has_in_range: bool = False
    has_label_texts: bool = False
    integer_call: tuple[str, int, int] | None = None  # the type, input count and output count of NAME_predict_TYPE

    @property
    def integer_function(self) -> str | None:
        return f"{self.name}_predict_{self.integer_call[0]}" if self.integer_call else None

    def render_harness(self) -> Program:
        harness = render_template(
            "harness/model.c.j2",
            self.name,
            input_count=self.input_count,
            output_count=self.output_count,
            has_in_range=self.has_in_range,
            has_label_texts=self.has_label_texts,
        )
        entry_points: tuple[str, ...] = (f"{self.name}_predict", "owc_harness_run", "owc_harness_work_size")
        integer_functions = (self.integer_function,) if self.integer_function else ()
        if integer_functions:
            entry_points += (*integer_functions, f"{self.name}_quantize")
        return Program({**self.sources, "owc-harness.c": harness}, _DECLARATIONS, entry_points, integer_functions)


class ModelRunner:
    """`executor` has loaded the harness of `model`."""

    def __init__(self, model: ModelSources, executor: Executor) -> None:
        self.executor = executor
        self.work_size = executor.call_function("owc_harness_work_size")
        self._model = model
        self._work = self._allocate_work()
        self._x, self._y, _ = self._allocate_rows(1)

    def run(self, rows: NDArray[np.float32], rows_per_call: int = MAX_ROWS_PER_CALL) -> Predictions:
        model = self._model
        max_rows = max(_MAX_VALUES_PER_CALL // (model.input_count + model.output_count), 1)
        batch_size = max(min(rows_per_call, MAX_ROWS_PER_CALL, max_rows, len(rows)), 1)
        predictions = Predictions(np.empty((len(rows), model.output_count), np.float32), np.empty(len(rows), np.int32))

        def run_range(first: int, stop: int) -> None:
            x, y, labels = self._allocate_rows(batch_size)
            work = self._allocate_work()
            for start in range(first, stop, batch_size):
                row_count = min(batch_size, stop - start)
                batch = slice(start, start + row_count)
                self.executor.write_buffer(x, rows[batch])
                self.executor.call_function(
                    "owc_harness_run", x.pointer, y.pointer, labels.pointer, row_count, work.pointer
                )
                predictions.outputs[batch] = self.executor.read_buffer(y)[:row_count]
                predictions.labels[batch] = self.executor.read_buffer(labels)[:row_count]

        if self.executor.is_thread_safe and len(rows) > _ROWS_PER_THREAD:
            starts = range(0, len(rows), _ROWS_PER_THREAD)
            with ThreadPoolExecutor() as pool:
                list(pool.map(run_range, starts, [*starts[1:], len(rows)]))
        else:
            run_range(0, len(rows))
        return predictions

    def call_in_range(self, row: NDArray[np.float32]) -> int:
        self.executor.write_buffer(self._x, row[None])
        return self.executor.call_function("owc_harness_in_range", self._x.pointer)

    def read_label(self, index: int, max_length: int) -> bytes:
        text = self.executor.allocate_buffer(np.zeros(max_length, np.uint8))
        length = self.executor.call_function("owc_harness_copy_label", index, text.pointer, max_length)
        return self.executor.read_buffer(text)[:length].tobytes()

    def measure_cost(self, row: NDArray[np.float32]) -> Measurement:
        """Measures NAME_classify for a classifier, and otherwise NAME_predict."""
        name = self._model.name
        self.executor.write_buffer(self._x, row[None])
        if self._model.classifies:
            return self.executor.measure_call(f"{name}_classify", self._x.pointer, self._work.pointer)
        return self.executor.measure_call(f"{name}_predict", self._x.pointer, self._y.pointer, self._work.pointer)

    def measure_integer_cost(self, row: NDArray[np.float32]) -> Measurement:
        """Measures NAME_predict_int8 or NAME_predict_int16 on the quantised `row`."""
        assert self._model.integer_function
        x, y = self._integer_buffers
        self.executor.write_buffer(self._x, row[None])
        self.executor.call_function(f"{self._model.name}_quantize", self._x.pointer, x.pointer, self._work.pointer)
        return self.executor.measure_call(self._model.integer_function, x.pointer, y.pointer, self._work.pointer)

    def measure_batch(self, rows: NDArray[np.float32]) -> Measurement:
        """Measures one loop over `rows`."""
        x, y, labels = self._allocate_rows(len(rows))
        self.executor.write_buffer(x, rows)
        arguments = (x.pointer, y.pointer, labels.pointer, len(rows), self._work.pointer)
        return self.executor.measure_call("owc_harness_run", *arguments)

    @cached_property
    def _integer_buffers(self) -> list[Buffer]:
        assert self._model.integer_call
        dtype, input_count, output_count = self._model.integer_call
        return [self.executor.allocate_buffer(np.zeros(size, dtype)) for size in (input_count, output_count)]

    def _allocate_work(self) -> Buffer:
        return self.executor.allocate_buffer(np.full(self.work_size, _POISON_BYTE, np.uint8))

    def _allocate_rows(self, row_count: int) -> tuple[Buffer, Buffer, Buffer]:
        """Returns buffers for the inputs, the outputs and the labels."""
        return (
            self.executor.allocate_buffer(np.zeros((row_count, self._model.input_count), np.float32)),
            self.executor.allocate_buffer(np.zeros((row_count, self._model.output_count), np.float32)),
            self.executor.allocate_buffer(np.zeros(row_count, np.int32)),
        )
