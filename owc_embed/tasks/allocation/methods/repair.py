"""Makes any non-negative shares feasible, provided that the total minimum demand is within the total capacity."""

import numpy as np

from owc_embed.tasks.allocation.problem import TINY, Array, Problems


def repair_shares(problems: Problems, shares: Array) -> Array:
    min_demands = problems.min_demands
    capacities = problems.capacities
    user_totals = shares.sum(2)
    shares = (
        shares
        * (np.minimum(np.maximum(user_totals, min_demands), problems.max_demands) / np.maximum(user_totals, TINY))[
            :, :, None
        ]
    )
    shares = shares * (capacities / np.maximum(shares.sum(1), np.maximum(capacities, TINY)))[:, None]

    # If the slack cannot cover the deficits, users above their minimum release the difference.
    user_totals = shares.sum(2)
    deficits = np.maximum(min_demands - user_totals, 0)
    surpluses = np.maximum(user_totals - min_demands, 0)
    shortfall = np.maximum(deficits.sum(1) - (capacities - shares.sum(1)).sum(1), 0)
    released_fraction = np.minimum(shortfall / np.maximum(surpluses.sum(1), TINY), 1)
    shares = shares * (1 - released_fraction[:, None] * surpluses / np.maximum(user_totals, TINY))[:, :, None]

    slack = np.maximum(capacities - shares.sum(1), 0)
    return shares + deficits[:, :, None] * (slack / np.maximum(slack.sum(1), TINY)[:, None])[:, None]
