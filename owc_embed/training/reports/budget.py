"""The text of a budget search's result, shared by the terminal and the HTML report."""

from collections.abc import Iterator

from owc_embed.training.search_summaries import BudgetSummary, CandidateSummary


def get_units(counts_instructions: bool) -> dict[str, str]:
    """Returns the unit of each resource."""
    count_unit = "instructions at worst" if counts_instructions else "cycles at worst"
    return {"flash": "bytes of flash", "cycles": count_unit, "ram": "bytes of RAM and stack"}


def format_budget_lines(budget: BudgetSummary) -> Iterator[str]:
    model = budget.model
    costs = (
        f"{budget.cost[name]:,}{f' of {budget.limits[name]:,}' if name in budget.limits else ''} {unit}"
        for name, unit in get_units(budget.counts_instructions).items()
    )
    yield f"Best within the budget, of {budget.fits} fits: {format_candidate(model)}, optimised for {model.optimize}."
    yield f"Compiled and run on an emulated {budget.cpu}: {', '.join(costs)}. {_describe_counts(budget)}"
    if model.shrunk:
        yield f"The held-out error is that of {budget.families[0].size}; the final fit had to be smaller."
    if budget.skipped:
        yield f"Not tried, because a budget search cannot size them: {', '.join(budget.skipped)}."


def _describe_counts(budget: BudgetSummary) -> str:
    if budget.counts_instructions:
        return "It has no cycle model, so a limit on cycles applies to instructions. Cycles on hardware will differ."
    if budget.includes_flash_stalls:
        return "Cycles are estimates, and include flash stalls from an uncalibrated model."
    return "Cycles are estimates."


def format_candidate(candidate: CandidateSummary) -> str:
    return f"{candidate.family} ({candidate.size})"
