"""Computes reference outputs with the source library, for rows in the input encoding of the generated C."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.importers.imported import ReferenceOutputs
from owc_embed.importers.sklearn.classes import identify_class, is_xgboost
from owc_embed.importers.tracing.raw_input import RawInput

_BATCH_ROWS = 65_536  # limits the memory of one-hot encoding


@dataclass(frozen=True)
class ReferencePredictor:
    estimator: Any
    inputs: Sequence[RawInput]
    named: bool
    output_count: int
    classes: Sequence[Any] | None
    label_is_argmax: bool
    # For a classifier without probabilities: converts the result of `decision_function` to the outputs.
    convert_scores: Callable[[NDArray], NDArray] | None = None

    def __call__(self, rows: NDArray[np.float32]) -> ReferenceOutputs:
        outputs = np.zeros((len(rows), self.output_count))
        class_indices = np.zeros(len(rows), np.intp)
        # Test vectors deliberately contain unseen categories and overflow, which cause warnings. LightGBM prints to
        # stdout.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            for start in range(0, len(rows), _BATCH_ROWS):
                batch = slice(start, start + _BATCH_ROWS)
                outputs[batch] = self._predict_outputs(self._create_input_table(rows[batch]))
                if self.classes is not None and not self.label_is_argmax:
                    # Create the table again, because a step with copy=False modifies its input.
                    labels = self.estimator.predict(self._create_input_table(rows[batch]))
                    class_indices[batch] = np.searchsorted(np.asarray(self.classes), labels)
        if self.classes is None:
            return ReferenceOutputs(outputs)
        return ReferenceOutputs(outputs, outputs.argmax(axis=1) if self.label_is_argmax else class_indices)

    def _create_input_table(self, rows: NDArray[np.float32]) -> Any:
        import pandas as pd

        columns = [source.decode_column(rows[:, source.index]) for source in self.inputs]
        if self.named or any(isinstance(column, pd.Categorical) for column in columns):
            frame = pd.DataFrame(dict(enumerate(pd.Series(column, dtype=column.dtype) for column in columns)))
            return frame.set_axis([source.name for source in self.inputs], axis=1) if self.named else frame
        return np.column_stack(columns)

    def _predict_outputs(self, table: Any) -> NDArray[np.float64]:
        if identify_class(self.estimator, ("Booster",)):
            return self._predict_booster_outputs(table)
        if self.convert_scores is not None:
            return self.convert_scores(np.reshape(self.estimator.decision_function(table), (len(table), -1)))
        predict = self.estimator.predict if self.classes is None else self.estimator.predict_proba
        return np.reshape(predict(table), (len(table), -1))

    def _predict_booster_outputs(self, table: Any) -> NDArray[np.float64]:
        predict = self.estimator.inplace_predict if is_xgboost(self.estimator) else self.estimator.predict
        outputs = np.reshape(predict(table), (len(table), -1))
        if outputs.shape[1] == self.output_count:
            return outputs
        if is_xgboost(self.estimator) and '"multi:softmax"' in self.estimator.save_config():  # outputs only the label
            from scipy.special import softmax

            return softmax(predict(table, predict_type="margin"), axis=1)
        return np.hstack([1 - outputs, outputs])
