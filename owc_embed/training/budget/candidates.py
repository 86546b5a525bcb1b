"""A candidate of a budget search: a design, a code form and a tree count."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from owc_embed.components.model.loading import compute_outputs, select_stored_rows
from owc_embed.components.model.quantization import quantize_without_loss_check
from owc_embed.estimators.compact.ensembles import EnsembleConfig
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import DType, Graph
from owc_embed.passes.flow import optimize_graph
from owc_embed.training.budget.estimating import CodeForm
from owc_embed.training.budget.trees import build_forest, create_ensemble
from owc_embed.training.conversion import OutputStage, fit_model
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.splits import sample_rows

Model = Forest | Graph
Design = EnsembleConfig | EstimatorConfig  # one fit of a design yields several candidates

_MAX_RBF_ROWS = 50_000


@dataclass(frozen=True)
class Candidate:
    design: Design
    code_form: CodeForm
    trees: int = 0

    @property
    def family(self) -> str:
        return self.design.model

    @property
    def description(self) -> str:
        match self.design:
            case EnsembleConfig(leaves=leaves):
                return f"{self.trees:,} tree{'s' * (self.trees != 1)} of up to {leaves:,} leaves"
            case EstimatorConfig(hidden=tuple(hidden)):
                return f"{','.join(map(str, hidden))} hidden unit{'s' * (hidden != (1,))}, {self.code_form.numbers}"
            case EstimatorConfig(centres=int(centres)):
                return f"{centres} centre{'s' * (centres != 1)}, float"
        return "float"

    def fit(self, data: Dataset, seed: int) -> FittedCandidate:
        if isinstance(self.design, EstimatorConfig):
            return FittedCandidate(self, data, seed, fit_float_graph(self.design, data))
        ensemble = create_ensemble(self.design, data, seed)
        forest = build_forest(ensemble, self.trees, data)
        return FittedCandidate(self, data, seed, forest, ensemble.get_scales(self.trees))

    def shrink(self, fraction: float) -> Candidate | None:
        """Returns a strictly smaller candidate of about `fraction` of the cost, or None if there is none."""

        def scale_count(count: int, power: float = 1) -> int:
            return max(min(int(count * fraction**power), count - 1), 1)

        design = self.design
        if isinstance(design, EnsembleConfig):
            if self.trees > 8 or design.leaves == 2:
                return replace(self, trees=scale_count(self.trees)) if self.trees > 1 else None
            leaves = max(scale_count(design.leaves, 2), 2)
            return replace(
                self, design=replace(design, leaves=leaves, depth=scale_count(min(design.depth, leaves), 0.5))
            )
        if design.hidden and design.hidden[0] > 1:
            units = scale_count(design.hidden[0], 0.7)  # the kernels work on four outputs at a time
            return replace(
                self, design=replace(design, hidden=(units - units % 4 * (units > 12),) * len(design.hidden))
            )
        if design.centres and design.centres > 1:
            return replace(self, design=replace(design, centres=scale_count(design.centres)))
        return None


@dataclass(frozen=True)
class FittedCandidate:
    candidate: Candidate
    data: Dataset  # that it was fitted on
    seed: int
    model: Model  # unquantised, and on the scale of `data.target_values`
    leaf_scales: NDArray[np.float64] | None = None  # of a forest, by output

    def predict_as_exported(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """Includes the rounding error of the candidate's quantisation."""
        dtype = self.candidate.code_form.quantize
        return compute_outputs(apply_quantization(self.model, dtype, self.data, self.seed), rows)

    def apply_output_stage(self, output_stage: OutputStage) -> Model:
        """Returns the model that the model file stores."""
        if not isinstance(self.model, Forest) or self.leaf_scales is None:
            return output_stage(self.model)
        bounded = cast(Forest, output_stage.add_bounds(self.model))
        # Bounds widen to a multiple of the leaf scale. Otherwise the export would need a finer scale for all leaves.
        copies = len(bounded.base) // len(self.model.base)
        unbounded_base = self.model.base.repeat(copies)
        scales = self.leaf_scales.repeat(copies)
        offsets = bounded.base - unbounded_base
        base = unbounded_base + np.sign(offsets) * np.ceil(np.abs(offsets) / scales) * scales
        return output_stage.restore_units(replace(bounded, base=base))


def fit_float_graph(config: EstimatorConfig, data: Dataset) -> Graph:
    training_data = sample_rows(data, _MAX_RBF_ROWS, config.seed) if config.model == "rbf" else data
    return cast(Graph, fit_model(config, training_data))


def apply_quantization(model: Model, dtype: DType | None, data: Dataset, seed: int) -> Model:
    """Quantises `model` to `dtype`, if any, calibrating like `export` on the rows that the model file stores."""
    if dtype is None:
        return model
    return quantize_without_loss_check(optimize_graph(cast(Graph, model)), select_stored_rows(data.rows, seed), dtype)
