"""The search space of linear models and networks: initial designs, and moves to neighbouring designs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from owc_embed.estimators.perceptron import compute_batch_size
from owc_embed.training.budget.counts import Counts
from owc_embed.training.budget.trials import MAX_FIT_WORK, estimate_epoch_work
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig

FAMILIES = ("linear", "quadratic", "mlp", "rbf")
MAX_WEIGHTS = 40_000
MAX_CENTRES = 256
_MAX_LAYERS = 4
_WIDTHS = (*range(128, 4, -4), 6, 4, 3, 2, 1)  # the kernels work on four outputs at a time
_MAX_WEIGHTS_PER_VALUE = 4  # per target value in the training data; more only slows the search
_UPDATES = 4000


@dataclass(frozen=True)
class GraphSpace:
    family: str
    data: Dataset
    is_within_budget: Callable[[Counts], bool]
    seed: int

    def list_initial_designs(self) -> list[EstimatorConfig]:
        rows = len(self.data.rows)
        if self.family == "mlp":
            epochs = max(min(_UPDATES, 4 * rows) * compute_batch_size(rows) // rows, 1)
            shapes = [self._choose_hidden_sizes(layers) for layers in (1, 2, 3)]
            shapes = [hidden for hidden in shapes if len(hidden) == 1 or hidden[0] > 2]
            return [
                EstimatorConfig("mlp", hidden=hidden, epochs=epochs, decay=0.1, seed=self.seed) for hidden in shapes
            ]
        if self.family == "rbf":
            return [
                EstimatorConfig(
                    "rbf",
                    centres=self._choose_centre_count(min(rows // 4, 128)),
                    width=1.5,
                    penalty=0.01,
                    seed=self.seed,
                )
            ]
        return [EstimatorConfig(self.family, seed=self.seed)]

    def list_moves(self, config: EstimatorConfig) -> Iterator[Mapping[str, float | tuple[int, ...]]]:
        """Yields changes of one hyperparameter each, the most promising first."""
        if config.hidden and config.epochs and config.decay:
            layers = len(config.hidden)
            units = config.hidden[0]
            weights = self._count_parts([self.data.width, *config.hidden, self.data.outputs.shape[1]])["weights"]
            if config.epochs * estimate_epoch_work(len(self.data.rows), weights) < 0.7 * MAX_FIT_WORK:
                yield {"epochs": config.epochs * 2}
            yield {
                "hidden": self._choose_hidden_sizes(layers, max(units * 0.7, 1))
            }  # may allow a more precise number format
            yield from ({"decay": min(max(config.decay * factor, 1e-4), 10)} for factor in (0.25, 4))
            yield {"hidden": self._choose_hidden_sizes(layers)}
            yield {"epochs": max(config.epochs // 2, 1)}
            yield {"hidden": self._choose_hidden_sizes(min(layers + 1, _MAX_LAYERS))}
        elif config.centres and config.width and config.penalty:
            yield from ({"width": min(max(config.width * factor, 0.1), 30)} for factor in (2, 0.6))
            yield from ({"penalty": min(max(config.penalty * factor, 1e-4), 100)} for factor in (0.1, 10))
            yield from ({"centres": self._choose_centre_count(round(config.centres * factor))} for factor in (2, 0.5))

    def _count_parts(self, sizes: list[int]) -> Counts:
        return {
            "once": 1,
            "ends": len(self.data.features) + sizes[-1],
            "layers": len(sizes) - 1,
            "weights": sum(a * b for a, b in pairwise(sizes)),
            "units": sum(sizes[1:]),
            "widest": max(a + b for a, b in pairwise(sizes)),
            "exponentials": len(self.data.labels or ()),
            "has_exponential": self.data.labels is not None,
        }

    def _choose_hidden_sizes(self, layers: int, max_units: float = _WIDTHS[0]) -> tuple[int, ...]:
        """Returns the widest hidden layers that are estimated to fit the budget, or else the narrowest."""
        outputs = self.data.outputs
        max_weights = min(MAX_WEIGHTS, _MAX_WEIGHTS_PER_VALUE * outputs.size)
        for units in _WIDTHS:
            counts = self._count_parts([self.data.width, *[units] * layers, outputs.shape[1]])
            if units <= max_units and counts["weights"] <= max_weights and self.is_within_budget(counts):
                break
        return (units,) * layers

    def _choose_centre_count(self, max_centres: int) -> int:
        outputs = self.data.outputs.shape[1]
        width = self.data.width
        for centres in range(min(max_centres, MAX_CENTRES), 1, -1):
            kernel = {"distances": centres * width, "weights": centres * outputs, "exponentials": centres}
            if self.is_within_budget(self._count_parts([width, outputs]) | kernel | {"has_exponential": 1}):
                return centres
        return 1
