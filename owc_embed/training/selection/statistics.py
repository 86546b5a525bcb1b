"""Significance tests for the differences between candidates over validation splits."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2, rankdata

from owc_embed.training.search_summaries import FriedmanTest

VALIDATION_FRACTION = 0.2  # of the training rows, in each validation split
_NEGLIGIBLE_LOSS = 1e-4  # of the targets' standard deviation


def run_friedman_test(losses: NDArray[np.float64]) -> FriedmanTest | None:
    """`losses` has shape (candidates, splits). Returns None for fewer than 3 candidates, or if all losses tie."""
    candidate_count, split_count = losses.shape
    ranks = rankdata(losses, axis=0) - (candidate_count + 1) / 2
    if candidate_count < 3 or not ranks.any():
        return None
    statistic = (candidate_count - 1) * (ranks.sum(axis=1) ** 2).sum() / (ranks**2).sum()
    return FriedmanTest(
        statistic=float(statistic),
        p=float(chi2.sf(statistic, candidate_count - 1)),
        kendalls_w=float(statistic / (split_count * (candidate_count - 1))),
    )


def find_ties_with_best(losses: NDArray[np.float64], max_relative_gap: float) -> NDArray[np.bool_]:
    """Marks the candidates within one standard error of the best, and at most `max_relative_gap` worse.

    The relative limit matters on small tables, whose standard errors are large. The splits share rows, so the standard
    error of the paired differences has Nadeau and Bengio's correction.
    """
    best = losses[losses.mean(axis=1).argmin()]
    gaps = losses - best
    standard_error = gaps.std(axis=1, ddof=1) * np.sqrt(
        1 / losses.shape[1] + VALIDATION_FRACTION / (1 - VALIDATION_FRACTION)
    )
    return gaps.mean(axis=1) <= np.minimum(standard_error, max_relative_gap * best.mean()) + _NEGLIGIBLE_LOSS
