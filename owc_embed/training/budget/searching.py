"""Searches for the most accurate model within a budget: tries every family, tunes the best, compiles the finalists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from owc_embed.common.columns import format_names
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.parallel import ProgressCallback
from owc_embed.training.budget import graph_designs
from owc_embed.training.budget.candidates import Design
from owc_embed.training.budget.counts import Counts
from owc_embed.training.budget.evidence import create_budget_error, summarize_search
from owc_embed.training.budget.graph_designs import GraphSpace
from owc_embed.training.budget.limits import Budget, ResourceUsage
from owc_embed.training.budget.selected_candidate import SelectedCandidate
from owc_embed.training.budget.tree_designs import TreeSpace
from owc_embed.training.budget.trial_cache import Entry, TrialCache
from owc_embed.training.budget.trials import MAX_TREES, Fold, SearchSettings
from owc_embed.training.conversion import OutputStage
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.splits import Splitter, sample_rows

FAMILIES = (*MAX_TREES, *graph_designs.FAMILIES)
_VALIDATION_FRACTION = 0.2
_TARGET_VALIDATION_ROWS = 4000
_MAX_FOLDS = 4
# Limits on the training data of one trial.
_MAX_ROWS = 20_000
_MAX_CELLS = 400_000

_MAX_WORK = 50.0  # in the units of `Trial.work`
_MAX_ROUNDS = 8
_MAX_ERROR_GAP = 0.12  # relative to the best error, for a family to be tuned; narrows with each round
_TARGET_COMPILES = 4
_MAX_COMPILES = 12
_ESTIMATE_UNCERTAINTY = (1.08, 1.08, 1.5)  # of estimated flash, cycles and RAM
_MIN_ERROR_GAIN = 0.003  # a smaller relative gain does not justify another compilation


def search_candidates(
    budget: Budget,
    data: Dataset,
    split: Splitter,
    models: Sequence[str] | None,
    seed: int,
    output_stage: OutputStage,
    progress: ProgressCallback | None,
) -> SelectedCandidate:
    """`models` restricts the families. Resource usage is that of the model with `output_stage` applied."""
    families = [family for family in FAMILIES if models is None or family in models]
    if not families:
        raise OwcError(f"A budget cannot size {format_names(list(models or ()))}. Choose from {', '.join(FAMILIES)}.")
    target_std = data.outputs.std(axis=0)
    scales = np.where((target_std > 0) & (len(data.targets) > 1), target_std, 1)
    cache = TrialCache(SearchSettings(budget, output_stage, seed, scales), _create_folds(data, split, seed), progress)

    initial_designs = [design for family in families for design in _create_space(cache, family).list_initial_designs()]
    cache.run_trials("Trying families", initial_designs, fold=0)
    if not (ranking := cache.rank_designs(initial_designs, fold=0)):
        raise OwcError(
            f"{format_names(families)} cannot be fitted on this table. "
            f"Omit {format_option('model')} and {format_option('zoo')}."
        )
    promoted = ranking[:3] + _select_best_by_family(ranking)
    cache.run_trials("Trying families", (entry.candidate.design for entry in promoted))
    _tune_designs(cache, work_budget=min(len(data.rows) * len(target_std) ** 0.5 / 80, _MAX_WORK))
    winner = _validate_finalists(cache)

    candidate = winner.candidate
    design = winner.candidate.design
    if isinstance(design, EstimatorConfig) and design.epochs:  # a large table gets at most three times the updates
        epoch_fraction = min(3 * len(cache.folds[0].training.rows) / len(data.rows), 1)
        candidate = replace(candidate, design=replace(design, epochs=max(round(design.epochs * epoch_fraction), 1)))
    skipped = [name for name in models or () if name not in FAMILIES]
    return SelectedCandidate(budget, candidate, seed, summarize_search(cache, winner, skipped))


def _create_folds(data: Dataset, split: Splitter, seed: int) -> list[Fold]:
    row_limit = min(_MAX_ROWS, max(_MAX_CELLS // (data.width + data.outputs.shape[1]), 1000))
    folds = []
    for index in range(
        min(max(round(_TARGET_VALIDATION_ROWS / (_VALIDATION_FRACTION * len(data.rows))), 1), _MAX_FOLDS)
    ):
        validation_mask = split(data, _VALIDATION_FRACTION, (seed + 1 + index) % 2**32)
        if data.labels is not None:  # validation rows must be of classes that the model is trained on
            validation_mask = validation_mask & np.isin(data.target_values, data.target_values[~validation_mask])
        if validation_mask.any() and (~validation_mask).sum() > 2:
            folds.append(
                Fold(
                    sample_rows(data.select_rows(~validation_mask), row_limit, seed),
                    sample_rows(data.select_rows(validation_mask), row_limit // 2, seed),
                )
            )
    if not folds:
        raise OwcError(f"{len(data.rows)} training rows are too few to compare models for a budget.")
    return folds


def _create_space(cache: TrialCache, family: str) -> TreeSpace | GraphSpace:
    def is_within_budget(counts: Counts) -> bool:
        return cache.settings.estimate_utilization(cache.estimator, family, counts) <= 0.98

    data = cache.folds[0].training
    return (
        TreeSpace(family, data, is_within_budget)
        if family in MAX_TREES
        else GraphSpace(family, data, is_within_budget, cache.settings.seed)
    )


def _select_best_by_family(ranking: Sequence[Entry]) -> list[Entry]:
    best: dict[str, Entry] = {}
    for entry in ranking:
        best.setdefault(entry.candidate.family, entry)
    return list(best.values())


def _tune_designs(cache: TrialCache, work_budget: float) -> None:
    """Runs a local search from the best design of each competitive family, until `work_budget` is spent."""
    exhausted: set[Design] = set()
    for index in range(_MAX_ROUNDS):
        leaders = _select_best_by_family(cache.rank_designs(cache.complete_designs))
        max_error = leaders[0].error * (1 + _MAX_ERROR_GAP / (1 + index) ** 2)
        close = [
            each for each in leaders if each.fits and each.error <= max_error and each.candidate.design not in exhausted
        ]
        contenders = close[:2]
        for position, entry in enumerate(contenders):
            # The first round leaves part of the work budget for later rounds.
            work_limit = (work_budget - cache.work) / (len(contenders) - position) * (0.7 if index == 0 else 1)
            if not _search_neighbourhood(cache, entry.candidate.design, index % len(cache.folds), work_limit):
                exhausted.add(entry.candidate.design)


def _search_neighbourhood(cache: TrialCache, design: Design, fold: int, work_budget: float) -> bool:
    """Tries the neighbours of `design` on `fold`, and returns whether any was new.

    The best neighbour, and the combination of the improving changes, then run on all folds.
    """
    max_trials = int(work_budget / cache.trials[design, fold].work) - 2 * len(cache.folds)
    space: Any = _create_space(cache, design.model)
    moves = {replace(design, **change): change for change in space.list_moves(design)}
    pending = [each for each in moves if (each, fold) not in cache.trials][: max(max_trials, 0)]
    cache.run_trials(f"Tuning {design.model}", pending, fold)
    ranked = [entry.candidate.design for entry in cache.rank_designs([design, *pending], fold)]
    better = ranked[: ranked.index(design)]
    combined_change = {name: value for each in reversed(better[:4]) for name, value in moves[each].items()}
    cache.run_trials(f"Tuning {design.model}", [*better[:1], replace(design, **combined_change)])
    return bool(pending)


def _can_improve_on(cache: TrialCache, entry: Entry, best_measured: Entry) -> bool:
    """Tests whether `entry` has a lower error, and exceeds the budget by at most the uncertainty of its estimate."""
    if (entry.candidate.family, entry.candidate.code_form) in cache.estimator.corrections:
        return False
    lower_bound = ResourceUsage(
        *(int(cost / uncertainty) for cost, uncertainty in zip(entry.cost, _ESTIMATE_UNCERTAINTY, strict=True))
    )
    return (
        entry.error * (1 + 3 * _MIN_ERROR_GAIN) < best_measured.error
        and cache.settings.budget.compute_utilization(lower_bound) <= 1
    )


def _validate_finalists(cache: TrialCache) -> Entry:
    """Compiles the best candidate and calibrates the estimates, until the best candidate is a compiled one."""
    for compile_count in range(_MAX_COMPILES + 1):
        entries = sorted(
            (each for design in cache.complete_designs for each in cache.list_entries(design)), key=lambda e: e.rank
        )
        best = entries[0]
        best_measured = next((entry for entry in entries if entry.is_measured and entry.fits), None)
        if best_measured and (
            compile_count >= _TARGET_COMPILES or best_measured.error <= best.error * (1 + _MIN_ERROR_GAIN)
        ):
            challenger = next((entry for entry in entries if _can_improve_on(cache, entry, best_measured)), None)
            if challenger is None or compile_count >= _TARGET_COMPILES:
                return best_measured
            cache.measure_candidate(challenger.candidate)
            continue
        if compile_count >= _MAX_COMPILES - 3:  # the estimates keep failing, so try the lowest utilization
            best = min((entry for entry in entries if not entry.is_measured), key=lambda e: e.utilization, default=best)
        elif not best.fits:  # estimates for small models are imprecise, so try each family's closest
            near = (
                each
                for each in _select_best_by_family(entries)
                if each.utilization < 2 * best.utilization and not each.is_measured
            )
            best = next(near, best)
        if best.is_measured or compile_count == _MAX_COMPILES:
            break
        cache.measure_candidate(best.candidate)
        cost = cache.measured.get(best.candidate)
        if (
            cost
            and (utilization := cache.settings.budget.compute_utilization(cost)) > 1
            and (smaller := best.candidate.shrink(0.98 / utilization))
        ):
            cache.run_trials("Shrinking", [smaller.design])
    closest = min(
        cache.measured, key=lambda candidate: cache.settings.budget.compute_utilization(cache.measured[candidate])
    )
    raise create_budget_error(cache.settings.budget, closest, cache.measured[closest])
