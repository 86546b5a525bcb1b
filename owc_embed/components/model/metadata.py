"""The metadata of a model's exports. Field names are the keys of NAME.check.npz and of `--json`."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from owc_embed.common.record import Record
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.report.check_table import Check

type RowSource = Literal["held-out", "stored", "calibration"]
_FLOAT_BYTES = 4


class QuantizationLoss(Record):
    """The error of a quantised graph against its float model. Version-1 exports lack the fields with defaults."""

    rows: int
    measured_on: RowSource = "calibration"
    out_of_range_rows: int = 0
    rmse: dict[str, float]  # by output name, in the output's units, as are the next two
    max_error: dict[str, float]
    output_std: dict[str, float]
    same_label: float | None  # the fraction of rows that keep their label
    loss: float | None = None  # the normalised error that `max_loss` limits
    max_loss: float | None = None
    excluded_outliers: int = 0

    def to_check(self) -> Check:
        return Check(
            name="quantisation loss",
            reference="float model",
            rows=self.rows,
            error=self.loss,
            limit=self.max_loss,
            is_export_only=True,
        )


class RepeatedNeighbors(Record):
    """The test rows whose last nearest neighbour is one of several duplicates."""

    rows: int
    changed: int  # the rows for which the source model selects a duplicate with another target
    max_change: float


class VectorMetadata(Record):
    """Describes the test vectors of a forest or a graph."""

    source: str  # the library that computed the expected outputs
    inputs: list[str]
    outputs: list[str]
    label_values: list[int] | None  # what NAME_classify returns for each class
    tolerance: float
    output_ranges: list[float]
    given_rows: NonNegativeInt  # the leading rows that are real data
    typical_rows: PositiveInt  # the leading rows that give the mean cycles
    same_bits: bool = False  # the outputs are bit-exact on every CPU

    # Forests only
    probe_stride: int | None = None  # every n-th split is probed

    # Graphs only
    arithmetic: str | None = None
    ties: int = 0  # the rows omitted because rounding alone decides their outputs
    repeats: RepeatedNeighbors | None = None
    reported_rows: int | None = None  # the leading rows that `max_error` covers; None is all
    notes: list[str] = Field(default_factory=list)
    quantization: QuantizationLoss | None = None


class ModelMetadata(VectorMetadata, ComponentMetadata):
    """The metadata of a model's C export."""

    host_optimisation: Literal["-O0", "-O2"]
    integer_call: tuple[Literal["int8", "int16"], PositiveInt, PositiveInt] | None = None  # type, inputs, outputs

    @property
    def io_buffer_bytes(self) -> int:
        return _FLOAT_BYTES * (len(self.inputs) + len(self.outputs))
