"""The three forests for which targets are defined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from numpy.typing import NDArray
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor

from bench.data import find_data_file

_TIMED_ROWS = 100
_READINGS = ["T_5m", "P_10m", "RH_3m", "Spd_10m", "Dir_10m", "Rad_1m", "T_0m"]


@dataclass(frozen=True)
class Workload:
    """An unfitted estimator with its training data and held-out rows."""

    estimator: Any
    features: pd.DataFrame
    target: NDArray
    holdout: pd.DataFrame

    def fit_on_arrays(self) -> Any:
        return self.estimator.fit(self.features.to_numpy(), self.target)

    @property
    def timed_rows(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.holdout[:_TIMED_ROWS], np.float32)


def create_forest_small() -> Workload:
    """Many full-depth trees on little data, as in DC bias prediction."""
    features, target = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return Workload(RandomForestRegressor(100, random_state=0), features[:175], target[:175].to_numpy(), features[175:])


def create_forest_weather() -> Workload:
    return _create_turbulence_workload(RandomForestRegressor(20, max_depth=10, random_state=0))


def create_boosted_weather() -> Workload:
    return _create_turbulence_workload(
        LGBMRegressor(n_estimators=200, num_leaves=15, random_state=0, verbose=-1, n_jobs=1)
    )


def _create_turbulence_workload(estimator: Any) -> Workload:
    table = pd.read_csv(find_data_file("maritime/usna_cn2_sm.csv")).dropna().reset_index(drop=True)
    holdout = table[::200]
    training = table.drop(holdout.index)
    target = np.log10(training["Cn2_3m"].to_numpy())
    return Workload(estimator, training[_READINGS].astype(np.float32), target, holdout[_READINGS].astype(np.float32))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "forest_small": create_forest_small,
    "forest_weather": create_forest_weather,
    "boosted_weather": create_boosted_weather,
}
