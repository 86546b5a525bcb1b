"""The summary of a budget search, and the error for a budget that no model meets."""

from collections.abc import Sequence

from owc_embed.common.errors import OwcError, format_option
from owc_embed.training.budget.candidates import Candidate
from owc_embed.training.budget.limits import Budget, ResourceUsage
from owc_embed.training.budget.trial_cache import Entry, TrialCache
from owc_embed.training.reports.budget import get_units
from owc_embed.training.search_summaries import CandidateSummary, SearchPoint, SearchSummary

_MIN_COST_RATIO = 1.12  # between the points that are kept on a family's Pareto front


def describe_candidate(candidate: Candidate) -> CandidateSummary:
    form = candidate.code_form
    return CandidateSummary(
        family=candidate.family, size=candidate.description, numbers=form.numbers, optimize=form.optimize
    )


def summarize_search(cache: TrialCache, winner: Entry, unsupported_models: Sequence[str]) -> SearchSummary:
    entries = [entry for design in cache.complete_designs for entry in cache.list_entries(design)]
    families: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.rank):
        families.setdefault(entry.candidate.family, []).append(entry)
    best = [winner, *(ranked[0] for family, ranked in families.items() if family != winner.candidate.family)]
    plotted = [
        entry
        for ranked in families.values()
        for resource in ("flash", "cycles")
        for entry in _find_pareto_front(ranked, resource)
    ]
    plotted += [*best, *(entry for entry in entries if entry.is_measured)]
    data = cache.folds[0].training
    return SearchSummary(
        measure="Brier score" if data.labels else "RMSE" if len(data.targets) == 1 else "RMSE in standard deviations",
        folds=len(cache.folds),
        fitted_rows=len(data.rows),
        fits=len(cache.trials),
        compiled=len(cache.measured),
        families=[_describe_entry(entry) for entry in best],
        points=[_describe_entry(entry) for entry in dict.fromkeys(plotted)],
        skipped=list(unsupported_models),
    )


def create_budget_error(budget: Budget, closest: Candidate, usage: ResourceUsage) -> OwcError:
    exceeded = {name: used for name, limit in budget.limits.items() if (used := getattr(usage, name)) > limit}
    units = get_units(budget.counts_instructions)
    needs = [
        f"{used:,} {units[name]}, {used - budget.limits[name]:,} over the limit" for name, used in exceeded.items()
    ]
    options = " ".join(format_option(name, used) for name, used in exceeded.items())
    return OwcError(
        f"No model fits the budget on {budget.cpu.name}. The closest is {closest.family} ({closest.description}), "
        f"which needs {', and '.join(needs)}. Try {options} or more."
    )


def _find_pareto_front(entries: list[Entry], resource: str) -> list[Entry]:
    """Returns the entries that no cheaper entry beats in error, spaced by `_MIN_COST_RATIO`."""
    front: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (getattr(entry.cost, resource), entry.error)):
        if not front or entry.error < front[-1].error:
            if len(front) > 1 and getattr(entry.cost, resource) < _MIN_COST_RATIO * getattr(front[-2].cost, resource):
                front.pop()
            front.append(entry)
    return front


def _describe_entry(entry: Entry) -> SearchPoint:
    return describe_candidate(entry.candidate).extend(
        SearchPoint, error=entry.error, measured=entry.is_measured, fits=entry.fits, **entry.cost._asdict()
    )
