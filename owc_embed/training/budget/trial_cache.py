"""Runs and caches the trials of a budget search, compiles candidates on request, and ranks the results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from owc_embed.common.errors import UnsupportedError, VerificationError
from owc_embed.common.parallel import ProgressCallback, map_parallel
from owc_embed.components.model.loading import select_stored_rows
from owc_embed.training.budget.candidates import Candidate, Design
from owc_embed.training.budget.estimating import CostEstimator
from owc_embed.training.budget.limits import ResourceUsage
from owc_embed.training.budget.measuring import measure_usage
from owc_embed.training.budget.trials import Fold, SearchSettings, Trial, run_trial
from owc_embed.training.estimator_config import EstimatorConfig

_ESTIMATE_MARGIN = 1.01  # on estimated usage, because a fit on other rows differs slightly in size
_MAX_SPEED_LAYOUT_SPLITS = 5000  # above it, the speed layout compiles slowly, so the size layout is preferred


class Entry(NamedTuple):
    candidate: Candidate
    error: float
    cost: ResourceUsage
    is_measured: bool
    utilization: float
    is_preferred: bool  # breaks the tie between two layouts with equal error

    @property
    def fits(self) -> bool:
        return self.utilization * (1 if self.is_measured else _ESTIMATE_MARGIN) <= 1

    @property
    def rank(self) -> tuple[float, ...]:
        """Sort key: entries within the budget by error, then the others by utilization."""
        return (
            (0, self.error, not self.is_preferred, self.utilization) if self.fits else (1, self.utilization, self.error)
        )


class TrialCache:
    def __init__(self, settings: SearchSettings, folds: Sequence[Fold], progress: ProgressCallback | None) -> None:
        self.settings = settings
        self.folds = folds
        self._progress = progress
        self.estimator = CostEstimator(settings.budget.cpu)
        self.measured: dict[Candidate, ResourceUsage] = {}
        self.trials: dict[tuple[Design, int], Trial] = {}

    @property
    def work(self) -> float:
        return sum(trial.work for trial in self.trials.values())

    @property
    def complete_designs(self) -> list[Design]:
        """The designs that were tried on every fold."""
        designs = dict.fromkeys(design for design, _ in self.trials)
        return [each for each in designs if all((each, fold) in self.trials for fold in range(len(self.folds)))]

    def run_trials(self, title: str, designs: Iterable[Design], fold: int | None = None) -> None:
        """Runs the uncached trials of `designs` on `fold`, or on all folds if it is None."""
        pending = [
            (each, n)
            for each in dict.fromkeys(designs)
            for n in self._list_fold_indices(fold)
            if (each, n) not in self.trials
        ]
        arguments = [(design, self.folds[n]) for design, n in pending]
        if arguments:
            results = map_parallel(partial(run_trial, self.settings, self.estimator), arguments, title, self._progress)
            self.trials.update(zip(pending, results, strict=True))

    def list_entries(self, design: Design, fold: int | None = None) -> list[Entry]:
        tables = [self.trials[design, n].scores for n in self._list_fold_indices(fold)]
        entries = []
        for candidate, (_, counts) in tables[0].items():
            if all(candidate in table for table in tables):
                error = fmean(table[candidate].error for table in tables)
                measured = self.measured.get(candidate)
                cost = measured or self.estimator.estimate_cost(candidate.family, candidate.code_form, counts)
                is_preferred = (candidate.code_form.optimize == "speed") == (
                    counts.get("splits", 0) <= _MAX_SPEED_LAYOUT_SPLITS
                )
                entries.append(
                    Entry(
                        candidate,
                        error,
                        cost,
                        bool(measured),
                        self.settings.budget.compute_utilization(cost),
                        is_preferred,
                    )
                )
        return entries

    def rank_designs(self, designs: Iterable[Design], fold: int | None = None) -> list[Entry]:
        """Returns the best candidate of each design, best first."""
        tables = (self.list_entries(design, fold) for design in dict.fromkeys(designs))
        return sorted((min(table, key=lambda entry: entry.rank) for table in tables if table), key=lambda e: e.rank)

    def measure_candidate(self, candidate: Candidate) -> None:
        """Compiles `candidate`, and calibrates the estimates for its family and code form."""
        settings = self.settings
        training_data = self.folds[0].training
        report_progress = self._progress or (lambda *_: None)
        scores = self.trials[candidate.design, 0].scores
        report_progress("Compiling", 0, 1)
        design = candidate.design
        if isinstance(design, EstimatorConfig) and design.epochs:  # a network's cost does not depend on its epochs
            design = replace(design, epochs=design.epochs // 20 + 1)
        model = (
            replace(candidate, design=design)
            .fit(training_data, settings.seed)
            .apply_output_stage(settings.output_stage)
        )
        try:
            cost, _ = measure_usage(
                model, select_stored_rows(training_data.rows, settings.seed), settings.budget.cpu, candidate.code_form
            )
        except UnsupportedError, VerificationError:
            del scores[candidate]  # `export` would also reject it
            if not any(self.trials[design, 0].scores for design in self.complete_designs):
                raise
        else:
            self.measured[candidate] = cost
            self.estimator = self.estimator.calibrate(
                candidate.family, candidate.code_form, scores[candidate].counts, cost
            )
        report_progress("Compiling", 1, 1)

    def _list_fold_indices(self, fold: int | None) -> Sequence[int]:
        return range(len(self.folds)) if fold is None else [fold]
