"""Flows verify the IR after each pass, and name the pass that fails."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import owc_embed
from owc_embed import VerificationError
from owc_embed.importers.load import import_estimator
from owc_embed.ir.graph import Tensor
from owc_embed.passes import flow
from owc_embed.passes.rank import rank_forest

ROWS = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)


def fit_linear_model():
    return LinearRegression().fit(ROWS, ROWS @ [1.0, 2.0])


def corrupt_shape(graph, *_):
    return replace(graph, nodes=(*graph.nodes[:-1], replace(graph.nodes[-1], output=Tensor((7,)))))


def corrupt_bias(graph):
    node = graph.nodes[-1]
    return replace(graph, nodes=(*graph.nodes[:-1], replace(node, op=replace(node.op, bias=node.op.bias + 1))))


@pytest.mark.parametrize(
    ("function_name", "message"),
    [
        ("remove_dead_nodes", "'remove_dead_nodes' in the graph flow"),
        ("simplify_graph", "'simplify' in the graph flow"),
        ("scale_output_channels", "'scale_outputs' in the quantization flow"),
    ],
)
def test_invalid_graph_names_the_pass(monkeypatch, tmp_path, function_name, message):
    monkeypatch.setattr(flow, function_name, corrupt_shape)
    with pytest.raises(VerificationError, match=rf"{message}.*shape is \(7,\)"):
        owc_embed.export(fit_linear_model(), tmp_path, quantize="int8", rows=ROWS)


def test_invalid_forest_names_the_pass(monkeypatch, tmp_path):
    monkeypatch.setattr(flow, "rank_forest", lambda forest: replace(rank_forest(forest), features=()))
    with pytest.raises(VerificationError, match=r"'rank_thresholds' in the forest flow.*unknown feature"):
        owc_embed.export(DecisionTreeRegressor(max_depth=2).fit(ROWS, ROWS[:, 0]), tmp_path)


@pytest.mark.parametrize("quantize", [None, "int8"])
@pytest.mark.parametrize(
    ("function_name", "pass_name"), [("remove_dead_nodes", "remove_dead_nodes"), ("simplify_graph", "simplify")]
)
def test_output_mismatch_names_the_first_pass_that_differs(monkeypatch, tmp_path, function_name, pass_name, quantize):
    monkeypatch.setattr(flow, function_name, corrupt_bias)
    with pytest.raises(VerificationError, match=f"first differ after pass '{pass_name}'"):
        owc_embed.export(fit_linear_model(), tmp_path, quantize=quantize, rows=ROWS)


def test_output_mismatch_before_any_pass_names_the_importer(tmp_path):
    imported = import_estimator(fit_linear_model())
    with pytest.raises(VerificationError, match="differ after import, before any pass"):
        owc_embed.export(replace(imported, model=corrupt_bias(imported.model)), tmp_path, rows=ROWS)
