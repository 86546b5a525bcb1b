"""A model that predicts in Python through its generated C."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.generate import generate_batch_c
from owc_embed.backends.templates import render_template
from owc_embed.common.errors import OwcError
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.comparison import OutputComparator, derive_predictions
from owc_embed.components.model.forest_vectors import prepare_forest
from owc_embed.components.model.rows import RowEncoder, decode_outputs, get_input_shape
from owc_embed.components.model.spec import ModelSpec
from owc_embed.ir.forest import Forest
from owc_embed.ir.signature import Signature
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.host import load_library

_ROWS_FILE = "rows.c"  # loops over a graph's predict; a forest has its own calls for many rows
_DECLARATIONS = """
uint32_t model_work_size(void);
void model_predict_rows(void *x, void *y, uint64_t row_count, void *work);
int model_predict_floats(void *x, void *y, uint64_t row_count, uint64_t row_step, uint64_t input_step, void *work);
int model_predict_doubles(void *x, void *y, uint64_t row_count, uint64_t row_step, uint64_t input_step, void *work);
"""


class CompiledModel:
    """Gives the same outputs as an export of the model. Inputs are rounded to float32. Threads may share it."""

    def __init__(
        self, signature: Signature, shape: tuple[int, ...], sources: dict[str, str], compiler: str | None
    ) -> None:
        self.signature = signature
        self._constructor_arguments = (shape, sources, compiler)
        self._library = load_library(sources, _DECLARATIONS, find_host_compiler(compiler))
        self._encode = RowEncoder(signature, shape)
        self._get_pointer = self._library.ffi.from_buffer
        self._work_pool = list[Any]()
        inputs = signature.inputs
        lib = self._library.lib
        self._input_count = len(inputs)
        self._output_count = len(signature.outputs)
        self._names = [column.name for column in inputs]
        # The C checks numeric inputs itself, because RowEncoder takes longer than a small model.
        is_numeric = all(
            column.only is None and column.categories is None and not column.missing_codes for column in inputs
        )
        self._fast_paths: dict[np.dtype, Any] = {}
        if is_numeric and _ROWS_FILE not in sources:
            self._fast_paths[np.dtype(np.float32)] = lib.model_predict_floats
            self._fast_paths[np.dtype(np.float64)] = lib.model_predict_doubles
        self._labels = None if signature.labels is None else np.asarray(signature.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel, (self.signature, *self._constructor_arguments)

    def __repr__(self) -> str:
        return f"<CompiledModel: {self._input_count} inputs, {self._output_count} outputs>"

    @property
    def classes_(self) -> NDArray:
        if self._labels is None:
            raise AttributeError("A regressor has no classes.")
        return self._labels

    def predict(self, data: Any) -> NDArray:
        """As scikit-learn's. `data` is an array, a DataFrame, a dict or a table's path; one dimension is one row."""
        return decode_outputs(self.signature, self._compute_outputs(data))

    def predict_proba(self, data: Any) -> NDArray[np.float32]:
        if self._labels is None:
            raise OwcError("The model is a regressor, so it has no probabilities. Use predict.")
        if self.signature.scores:
            raise OwcError("The model gives scores, not probabilities. Use predict or predict_scores.")
        return self._compute_outputs(data)

    def predict_scores(self, data: Any) -> NDArray[np.float32]:
        """Returns the unprocessed outputs of the C, with shape (rows, outputs)."""
        return self._compute_outputs(data)

    def _compute_outputs(self, data: Any) -> NDArray[np.float32]:
        array = data if type(data) is np.ndarray else self._get_frame_values(data)
        is_array = array is not None and 0 < array.ndim < 3 and array.shape[-1] == self._input_count
        if is_array and (function := self._fast_paths.get(array.dtype)):
            if array.flags.fnc:  # column-major, as pandas stores them
                outputs, is_rejected = self._call_function(function, array.T, 1, len(array))
            else:
                outputs, is_rejected = self._call_function(function, np.ascontiguousarray(array), self._input_count, 1)
            if not is_rejected:
                return outputs
        return self._predict_encoded(self._encode(data))

    def _get_frame_values(self, data: Any) -> Any:
        """Returns the values of a DataFrame with exactly the model's columns, and otherwise None."""
        pandas = sys.modules.get("pandas")  # if it is not loaded, `data` cannot be a DataFrame
        if self._fast_paths and pandas and isinstance(data, pandas.DataFrame) and data.columns.tolist() == self._names:
            return data.to_numpy()
        return None

    def _predict_encoded(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._call_function(self._library.lib.model_predict_rows, rows)[0]

    def _call_function(self, function: Any, rows: NDArray, *strides: int) -> tuple[NDArray[np.float32], Any]:
        try:
            work = self._work_pool.pop()
        except IndexError:
            work = self._library.ffi.new("char[]", self._library.lib.model_work_size())
        row_count = rows.size // self._input_count
        outputs = np.empty((row_count, self._output_count), np.float32)
        status = function(self._get_pointer(rows), self._get_pointer(outputs), row_count, *strides, work)
        self._work_pool.append(work)
        return outputs, status


def compile_model(spec: ModelSpec, compiler: str | None) -> CompiledModel:
    """Builds the model for the host, and verifies it on the test vectors of an export."""
    model = spec.imported.model
    if isinstance(model, Forest) and spec.quantization.dtype is None:
        forest = prepare_forest(spec.imported, spec.user_rows, spec.tolerance)
        sources = generate_batch_c(forest.integer, spec.codegen).files
        metadata = forest.metadata
        vectors = forest.vectors
    else:
        artifact = build_model_artifact(spec)
        sources = artifact.sources | {_ROWS_FILE: render_template("graph/rows.c.j2", artifact.name)}
        metadata = artifact.metadata
        vectors = artifact.vectors
    compiled = CompiledModel(model.signature, get_input_shape(model), sources, compiler)
    predictions = derive_predictions(metadata, compiled._predict_encoded(vectors["rows"]))
    OutputComparator(metadata, vectors, f"{spec.codegen.name}.c").compare_outputs(predictions)
    return compiled
