"""The logarithmic scale on which a non-negative target that spans decades, such as a BER, is fitted."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import skew

from owc_embed.common.columns import normalize_name
from owc_embed.common.errors import OwcError, create_choice_error, format_option
from owc_embed.training.dataset import Dataset
from owc_embed.training.summary import LogTargetSummary

TARGET_SCALES = ("auto", "linear", "log")
_MIN_RELATIVE_VALUE = 1e-24  # of the maximum; smaller values count as 0, so that predictions stay within float32
_LOGARITHMIC_NAME = re.compile(r"(?<![a-z])(ber|ser|fer|bler|c_?n\^?2|error[ _]?(rate|ratio))(?![a-z])")


def scale_targets(data: Dataset, target_scale: str) -> Dataset:
    """Replace the targets that `target_scale` selects by their log10, and record them in `log_floors`."""
    if target_scale not in TARGET_SCALES:
        raise create_choice_error("target scale", target_scale, TARGET_SCALES)
    log_option = format_option("target_scale", "log")
    if data.labels is not None and target_scale == "log":
        raise OwcError(f"{log_option} requires numeric targets, but the model is a classifier.")
    if data.labels is not None or target_scale == "linear":
        return data
    target_values = data.target_values.copy()
    floors = {}
    for index, (name, values) in enumerate(zip(data.targets, data.target_values.T, strict=True)):
        if values.min() < 0 or values.max() == 0:
            if target_scale == "log":
                raise OwcError(f"{log_option} requires positive values or 0, but {name!r} has {values.min():g}.")
            continue
        positive = values[values >= _MIN_RELATIVE_VALUE * values.max()]
        if target_scale == "log" or _is_multiplicative(name, positive, has_zeros=values.min() == 0):
            floors[index] = float(np.log10(positive.min() / 2))
            with np.errstate(divide="ignore"):
                target_values[:, index] = np.where(values >= positive.min(), np.log10(values), floors[index])
    return replace(data, target_values=target_values, log_floors=floors)


def describe_log_targets(data: Dataset) -> dict[str, LogTargetSummary]:
    """Return, for each logarithmic target, the count of zeros and the value that they were fitted as."""
    return {
        data.targets[index]: LogTargetSummary(zeros=int((data.target_values[:, index] == floor).sum()), floor=10**floor)
        for index, floor in data.log_floors.items()
    }


def _is_multiplicative(name: str, positive: NDArray[np.float64], has_zeros: bool) -> bool:
    """Distinguish a target with multiplicative variation from an ordinary one whose range reaches down to 0."""
    logarithms = np.log10(positive)
    if _LOGARITHMIC_NAME.search(normalize_name(name)) and np.ptp(logarithms) >= 1:
        return True
    p1, p5, p95, p99 = np.quantile(logarithms, [0.01, 0.05, 0.95, 0.99])
    if p95 - p5 >= 3 or p99 - p1 >= 6:
        return True
    return bool(p99 - p1 >= (3 if has_zeros else 1.7) and abs(skew(logarithms)) < skew(positive / positive.max()))
