"""The template variables of an adaptive bias."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.adaptive import fixed_point
from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES, PAPER_FEATURES, TAIL_FEATURES
from owc_embed.ofdm.adaptive.predictor import BiasForest
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.plan import FixedPointPlan


def collect_adaptive_variables(plan: FixedPointPlan) -> dict[str, object]:
    model = IntegerTransmitter(plan.config)
    if model.rule is None:
        return {"rule": None}
    predictors = model.rule.predictors.values()
    weight_indices = {
        feature: index
        for index, feature in enumerate(LINEAR_FEATURES)
        if any(predictor.weights[index] for predictor in predictors)
    }
    forests = [predictor.trees for predictor in predictors if predictor.trees]
    used_features = {*weight_indices, *(PAPER_FEATURES if forests else ())}
    model.preamble()  # sets model.bias
    return {
        "rule": model.rule,
        "fixed_point": fixed_point,
        "weight_indices": weight_indices,
        "used_features": used_features,
        "has_tails": bool(used_features - set(PAPER_FEATURES)),
        "tail_features": TAIL_FEATURES,
        "forest": _merge_forests(forests) if forests else None,
        "preamble_bias": plan.quantize_bias(model.bias),
    }


def _merge_forests(forests: list[BiasForest]) -> BiasForest:
    """Concatenates the tables of the forests of all QAM orders. `roots` gets a row for each forest."""
    split_offsets = np.cumsum([0, *(len(forest.threshold) for forest in forests)])
    leaf_offsets = np.cumsum([0, *(len(forest.leaves) for forest in forests)])

    def relocate_nodes(nodes: NDArray[np.int64], index: int) -> NDArray[np.int64]:
        return np.where(nodes < 0, nodes - leaf_offsets[index], nodes + split_offsets[index])

    return BiasForest(
        roots=np.array([relocate_nodes(forest.roots, index) for index, forest in enumerate(forests)]),
        feature=np.concatenate([forest.feature for forest in forests]),
        threshold=np.concatenate([forest.threshold for forest in forests]),
        children=np.concatenate([relocate_nodes(forest.children, index) for index, forest in enumerate(forests)]),
        leaves=np.concatenate([forest.leaves for forest in forests]),
    )
