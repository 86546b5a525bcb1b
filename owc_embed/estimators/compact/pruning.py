"""Cost-complexity pruning to a split count. A split with low gain is kept if its descendants have high gain."""

import numpy as np

from owc_embed.estimators.compact.growing import Splits

_BISECTION_STEPS = 10


def prune_tree(splits: Splits, max_splits: int) -> Splits:
    """Returns the subtree that maximises gain - alpha × splits, with alpha bisected to leave `max_splits` splits."""
    if len(splits.gain) <= max_splits:
        return splits
    parents = splits.parent.tolist()
    gains = splits.gain.tolist()

    def select_splits(alpha: float) -> list[bool]:
        net_gain = [gain - alpha for gain in gains]
        for split in range(len(gains) - 1, 0, -1):
            if net_gain[split] > 0:
                net_gain[parents[split]] += net_gain[split]
        kept = [True]
        for split in range(1, len(gains)):
            kept.append(kept[parents[split]] and net_gain[split] > 0)
        return kept

    low = min(gains) / 2
    high = 2 * max(gains)
    for _ in range(_BISECTION_STEPS):
        alpha = (low * high) ** 0.5
        if sum(select_splits(alpha)) > max_splits:
            low = alpha
        else:
            high = alpha
    # Equal gains make the count discontinuous in alpha, so the shallowest further splits fill the remainder.
    kept = np.array(select_splits(high))
    kept_at_low = np.array(select_splits(low))
    kept[np.flatnonzero(kept_at_low & ~kept)[: max_splits - kept.sum()]] = True
    return splits.select(kept)
