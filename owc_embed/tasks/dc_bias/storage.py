"""Converts a bias model to and from a forest or graph, which `predict` and `export` accept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import interpreter, ops
from owc_embed.ir.forest import Forest, Tree
from owc_embed.ir.graph import Graph, GraphBuilder, Tensor
from owc_embed.ir.signature import Input, Signature
from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES, PAPER_FEATURES
from owc_embed.ofdm.adaptive.predictor import BiasForest, BiasPredictor
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.tasks.dc_bias.methods import FOREST_INPUTS
from owc_embed.tasks.dc_bias.table import BIAS, SETTING


def build_linear_model(predictors: Sequence[BiasPredictor]) -> Graph:
    """Returns a graph in which the setting input selects the weights of one of `predictors`."""
    count = len(predictors)
    width = len(LINEAR_FEATURES)
    keys = np.arange(count, dtype=np.float32)
    builder = GraphBuilder(Tensor((width + 1,)))
    setting = builder.add(ops.Gather((width,)), 0)
    weights, intercept = (
        builder.add(ops.Lookup(keys, np.pad(np.array(rows), ((0, 2), (0, 0)))), setting)
        for rows in ([each.weights for each in predictors], [[each.intercept] for each in predictors])
    )
    terms = builder.add(ops.Binary("multiply"), builder.add(ops.Gather(tuple(range(width))), 0), weights)
    builder.add(ops.Binary("add"), builder.add(ops.Dense(np.ones((1, width)), np.zeros(1)), terms), intercept)
    return builder.finish(_build_signature(LINEAR_FEATURES, [each.setting for each in predictors]))


def build_forest_model(forest: Any, margins: NDArray[np.float64], settings: Sequence[BiasSetting]) -> Forest:
    """Returns `forest` with one additional tree, which adds each setting's margin."""
    from sklearn.tree import DecisionTreeRegressor

    from owc_embed.importers.load import import_estimator

    indices = np.pad(np.arange(len(settings))[:, None], ((0, 0), (len(FOREST_INPUTS), 0)))
    mean, margin = (import_estimator(each).model for each in (forest, DecisionTreeRegressor().fit(indices, margins)))
    assert isinstance(mean, Forest) and isinstance(margin, Forest)
    signature = _build_signature(FOREST_INPUTS, settings)
    return replace(mean, signature=signature, trees=mean.trees + margin.trees, base=mean.base + margin.base)


def _build_signature(features: Sequence[str], settings: Sequence[BiasSetting]) -> Signature:
    setting_input = Input(SETTING, tuple(map(str, settings)), False, only=tuple(map(float, range(len(settings)))))
    return Signature((*(Input(name, accepts_missing=False) for name in features), setting_input), (BIAS,))


def get_model_settings(model: Forest | Graph) -> list[BiasSetting]:
    """Returns the settings that `model` was trained for, or an empty list if it is not a bias model."""
    *features, last = model.signature.inputs
    expected = FOREST_INPUTS if isinstance(model, Forest) else LINEAR_FEATURES
    is_bias_model = tuple(item.name for item in features) == expected and model.signature.outputs == (BIAS,)
    return [BiasSetting.parse(text) for text in last.categories or ()] if is_bias_model else []


def extract_predictor(model: Forest | Graph, index: int, setting: BiasSetting) -> BiasPredictor:
    width = len(LINEAR_FEATURES)
    if isinstance(model, Forest):
        row = np.array([*np.zeros(len(PAPER_FEATURES)), setting.qam, setting.fft, index], np.float32)
        return BiasPredictor(
            setting, np.zeros(width), float(model.base[0]), setting.budget, _prune_setting_splits(model.trees, row)
        )
    probes = np.column_stack([np.eye(width + 1, width), np.full(width + 1, index)])
    outputs = interpreter.predict(model, probes)[:, 0]
    return BiasPredictor(setting, outputs[:-1] - outputs[-1], float(outputs[-1]), setting.budget)


def _prune_setting_splits(trees: Sequence[Tree], row: NDArray[np.float32]) -> BiasForest:
    """Returns `trees` without the splits on M, N and the setting index, whose values `row` gives."""
    roots = np.zeros(len(trees), int)
    feature = []
    children = []
    thresholds = list[float]()
    leaves = list[float]()
    for index, tree in enumerate(trees):
        pending: list[tuple[int, Any, int]] = [(0 if tree.split_count else -1, roots, index)]
        while pending:
            node, parent, side = pending.pop()
            while node >= 0 and tree.input[node] >= len(PAPER_FEATURES):
                node = (tree.left if tree.is_routed_left(node, row[tree.input[node]]) else tree.right)[node]
            if node < 0:
                parent[side] = ~len(leaves)
                leaves.append(tree.values[~node, 0])
            else:
                parent[side] = len(thresholds)
                feature.append(tree.input[node])
                thresholds.append(tree.get_thresholds(node)[0])
                children.append([0, 0])
                pending += [(tree.right[node], children[-1], 1), (tree.left[node], children[-1], 0)]
    pairs = np.array(children, int).reshape(-1, 2)
    return BiasForest(roots, np.array(feature, int), np.array(thresholds, float), pairs, np.array(leaves))
