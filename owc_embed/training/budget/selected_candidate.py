"""The candidate that a budget search selected, and its final fit."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.components.model.loading import select_stored_rows
from owc_embed.training.budget.candidates import Candidate, FittedCandidate, Model
from owc_embed.training.budget.evidence import create_budget_error, describe_candidate
from owc_embed.training.budget.limits import Budget
from owc_embed.training.budget.measuring import measure_usage
from owc_embed.training.conversion import OutputStage
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.search_summaries import BudgetSummary, ExportSettings, FinalCandidate, SearchSummary

_UTILIZATION_DECAY = 0.97  # multiplies the target utilization after each fit that exceeds the budget


@dataclass(frozen=True)
class FinalFit:
    model: Model
    selected: SelectedCandidate  # whose `winner` is the candidate that `model` was fitted from
    summary: BudgetSummary
    export_settings: ExportSettings


@dataclass(frozen=True)
class SelectedCandidate:
    budget: Budget
    winner: Candidate
    seed: int
    search_summary: SearchSummary

    @property
    def config(self) -> EstimatorConfig:
        design = self.winner.design
        if isinstance(design, EstimatorConfig):
            return design
        return EstimatorConfig(
            design.model, self.winner.trees, design.leaves, design.depth, self.seed, min_leaf=design.min_leaf
        )

    def predict_split(self, data: Dataset, is_holdout: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Fits the winner on the rows outside `is_holdout`, and predicts the others as its export would."""
        return self.winner.fit(data.select_rows(~is_holdout), self.seed).predict_as_exported(data.rows[is_holdout])

    def shrink_to_budget(self, fitted: FittedCandidate, output_stage: OutputStage) -> FinalFit:
        """Compiles `fitted`, the winner's final fit, and refits smaller candidates until one is within the budget."""
        budget = self.budget
        rows = select_stored_rows(fitted.data.rows, self.seed)
        target_utilization = 1.0
        while True:
            candidate = fitted.candidate
            model = fitted.apply_output_stage(output_stage)
            usage, compiler = measure_usage(model, rows, budget.cpu, candidate.code_form)
            if (utilization := budget.compute_utilization(usage)) <= 1:
                break
            if not (smaller := candidate.shrink(target_utilization / utilization)):
                raise create_budget_error(budget, candidate, usage)
            fitted = smaller.fit(fitted.data, self.seed)
            target_utilization *= _UTILIZATION_DECAY
        summary = self.search_summary.extend(
            BudgetSummary,
            cpu=budget.cpu.name,
            limits=budget.limits,
            model=describe_candidate(candidate).extend(FinalCandidate, shrunk=candidate != self.winner),
            cost=usage._asdict(),
            compiler=compiler,
            counts_instructions=budget.counts_instructions,
            includes_flash_stalls=budget.cpu.flash_model is not None,
        )
        form = candidate.code_form
        export_settings = ExportSettings(cpu=budget.cpu.name, optimize=form.optimize, quantize=form.quantize)
        return FinalFit(model, replace(self, winner=candidate), summary, export_settings)
