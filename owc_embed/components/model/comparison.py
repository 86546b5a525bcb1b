"""Compares a model's predictions with its test vectors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, InstanceOf

from owc_embed.common.errors import VerificationError
from owc_embed.common.record import Record
from owc_embed.components.model.metadata import VectorMetadata

NO_LABEL = -(2**31)
_MAX_PRINTED_INPUTS = 20


@dataclass(frozen=True)
class Predictions:
    outputs: NDArray[np.float32]
    labels: NDArray[np.int32]  # zeros for a regressor

    def find_differing_rows(self, other: Predictions) -> NDArray[np.intp]:
        is_equal = (self.outputs.view(np.uint32) == other.outputs.view(np.uint32)).all(axis=1)
        return np.flatnonzero(~is_equal | (self.labels != other.labels))


@dataclass(frozen=True)
class RelativeError:
    """The largest error over `row_count` rows, and that same value's error bound, as fractions of its range."""

    row_count: int
    error: float
    limit: float


class OutputComparison(Record):
    rows: int
    max_error: float
    max_error_of_range: float
    exact_rows: int  # also compared with the integer model
    near_ties: int | None  # the rows with another label because their top classes tie; None for a regressor
    range_rows: int = 0  # the calls of NAME_in_range
    # For the table of checks and the comparison of CPUs with the host; not in `--json`.
    source_error: RelativeError = Field(exclude=True)
    exact_error: RelativeError | None = Field(exclude=True)
    predictions: InstanceOf[Predictions] = Field(exclude=True, repr=False)

    @property
    def row_count(self) -> int:
        return self.rows


class OutputComparator:
    """`vectors` has the input `rows`, the source model's `expected` outputs and `classes`, and each output's `allowed`
    error. It may also have the integer model's `exact` outputs for `exact_rows`, with `exact_allowed`.

    `subject` names the compared code in errors.
    """

    def __init__(self, metadata: VectorMetadata, vectors: Mapping[str, NDArray], subject: str) -> None:
        self._metadata = metadata
        self._vectors = vectors
        self._rows = vectors["rows"]
        self._subject = subject

    def compare_outputs(self, predictions: Predictions, indices: NDArray[np.intp] | None = None) -> OutputComparison:
        """Raises VerificationError on a mismatch. `predictions` are for all rows, or for the sorted `indices`."""
        exact_row_count = len(self._vectors.get("exact_rows", ())) if indices is None else 0
        if indices is None:
            indices = np.arange(len(self._rows))
        bounds = np.nan_to_num(self._vectors["allowed"][indices])
        errors = self._compare_with_source(predictions.outputs, indices, bounds)
        reported_count = np.searchsorted(indices, self._metadata.reported_rows or len(self._rows))
        source_error = self._find_largest_error(errors[:reported_count], bounds)
        return OutputComparison(
            rows=len(indices),
            max_error=float(errors[:reported_count].max()),
            max_error_of_range=source_error.error,
            exact_rows=exact_row_count,
            source_error=source_error,
            exact_error=self._compare_with_integer_model(predictions.outputs) if exact_row_count else None,
            near_ties=self._compare_labels(predictions.labels, indices),
            predictions=predictions,
        )

    def create_error(self, problem: str, failed_indices: NDArray[np.intp]) -> VerificationError:
        values = ", ".join(map(str, self._rows[failed_indices[0], :_MAX_PRINTED_INPUTS]))
        ellipsis = ", ..." if self._rows.shape[1] > _MAX_PRINTED_INPUTS else ""
        return VerificationError(
            f"{self._subject} fails its check on {len(failed_indices):,} of {len(self._rows):,} rows. "
            f"For x = [{values}{ellipsis}], {problem}."
        )

    def _compare_with_source(self, outputs: NDArray, indices: NDArray[np.intp], bounds: NDArray) -> NDArray:
        expected = self._vectors["expected"][indices]
        errors = _measure_errors(outputs, expected)
        if (exceeds_bound := errors > bounds).any():
            row, output = np.argwhere(exceeds_bound)[0]
            reference = "integer" if self._metadata.quantization else "source"
            raise self.create_error(
                f"{self._metadata.outputs[output]!r} is {outputs[row, output]:.9g} where the {reference} model gives "
                f"{expected[row, output]:.9g}; the error bound is {bounds[row, output]:.3g}",
                indices[exceeds_bound.any(axis=1)],
            )
        return errors

    def _compare_with_integer_model(self, outputs: NDArray) -> RelativeError:
        indices = self._vectors["exact_rows"]
        bounds = self._vectors["exact_allowed"]
        errors = _measure_errors(outputs[indices], self._vectors["exact"])
        if (exceeds_bound := errors > bounds).any():
            raise self.create_error("it differs from its NumPy model", indices[exceeds_bound.any(axis=1)])
        return self._find_largest_error(errors, bounds)

    def _compare_labels(self, labels: NDArray, indices: NDArray[np.intp]) -> int | None:
        """Returns the number of rows whose label differs from the source model's because their top classes tie."""
        if "classes" not in self._vectors:
            return None
        label_values = np.array(self._metadata.label_values)
        classes = self._vectors["classes"]
        expected = self._vectors["expected"]
        is_rejected = np.isnan(expected[indices]).all(axis=1)
        if (has_label := is_rejected & (labels != NO_LABEL)).any():
            raise self.create_error("it returns a label for inputs that the source model rejects", indices[has_label])
        differs = ~is_rejected & (labels != label_values[np.where(is_rejected, 0, classes[indices])])
        rows = indices[differs]
        matches = labels[differs, None] == label_values
        actual_classes = matches.argmax(axis=1)
        expected_classes = classes[rows]
        bounds = self._vectors["allowed"]
        tie_bounds = np.maximum(bounds[rows, actual_classes], bounds[rows, expected_classes])
        gaps = np.abs(expected[rows, expected_classes] - expected[rows, actual_classes])
        if (is_wrong := ~matches.any(axis=1) | (gaps > tie_bounds)).any():
            raise self.create_error("its label differs from the source model's", rows[is_wrong])
        return len(rows)

    def _find_largest_error(self, errors: NDArray, bounds: NDArray) -> RelativeError:
        ranges = np.array(self._metadata.output_ranges)
        divisors = np.where(ranges > 0, ranges, np.inf)
        output = (errors.max(axis=0) / divisors).argmax()
        row = errors[:, output].argmax()
        divisor = divisors[output]
        return RelativeError(len(errors), float(errors[row, output] / divisor), float(bounds[row, output] / divisor))


def derive_predictions(metadata: VectorMetadata, outputs: NDArray) -> Predictions:
    """Adds the labels that NAME_classify would return for `outputs`."""
    labels = np.array(metadata.label_values or [0] * outputs.shape[1], np.int32)[outputs.argmax(axis=1)]
    labels[np.isnan(outputs).all(axis=1)] = NO_LABEL
    return Predictions(outputs, labels)


def _measure_errors(outputs: NDArray, expected: NDArray) -> NDArray[np.float64]:
    """Returns absolute errors. An `expected` NaN marks a row that the model must reject, so only NaN matches it."""
    with np.errstate(invalid="ignore"):
        errors = np.abs(outputs - expected)
    return np.where(np.isnan(errors), np.where(np.isnan(outputs) & np.isnan(expected), 0.0, np.inf), errors)
