"""Corrupts the result of an importer or a pass. `export` must fail if that changes a result."""

from dataclasses import replace

import numpy as np
import pytest

import owc_embed
from owc_embed import VerificationError
from owc_embed.components.model.loading import compute_outputs, open_model
from owc_embed.ir import ops
from owc_embed.ir.forest import Forest
from owc_embed.passes import flow
from owc_embed.passes.flow import optimize_graph
from owc_embed.passes.rank import rank_forest
from tests.artifacts import (
    generate_model_artifact,
    verify_model_on_host,
)
from tests.mutation.subjects import ESTIMATORS, IS_THOROUGH, assert_no_survivors, create_subject

MUTANT_COUNT = 100 if IS_THOROUGH else 8


def replace_item(items, index, item):
    return (*items[:index], item, *items[index + 1 :])


def mutate_array(values, generator):
    result = values.copy()
    index = generator.integers(values.size)
    value = values.flat[index]
    if values.dtype == bool:
        result.flat[index] = not value
    elif value == 0 or np.isnan(value):
        result.flat[index] = 1
    else:
        result.flat[index] = value * generator.choice([1.002, 0.9, -1])
    return result


def mutate_graph(graph, generator):
    candidates = [
        (index, field)
        for index, node in enumerate(graph.nodes)
        for field, value in vars(node.op).items()
        if isinstance(value, np.ndarray) or value in ("relu", "tanh")
    ]
    index, field = candidates[generator.integers(len(candidates))]
    node = graph.nodes[index]
    value = getattr(node.op, field)
    mutated = {"relu": "relu6", "tanh": "relu1"}[value] if isinstance(value, str) else mutate_array(value, generator)
    nodes = replace_item(graph.nodes, index, replace(node, op=replace(node.op, **{field: mutated})))
    return replace(graph, nodes=nodes), f"{field} of node {index}, {type(node.op).__name__}"


def mutate_forest(forest, generator):
    index = generator.integers(len(forest.trees))
    tree = forest.trees[index]
    split = generator.integers(tree.split_count)
    is_split = np.arange(tree.split_count) == split
    cuts = tree.cuts.copy()
    cuts[tree.cut_start[split + 1] - 1] += generator.choice([0.01, 1.0])
    # As an importer that takes a set of categories for a threshold.
    is_kept = np.isin(np.arange(len(cuts)), tree.cut_start[:-1])
    mutations = {
        "leaf": {"values": mutate_array(tree.values, generator)},
        "missing direction": {"missing_left": tree.missing_left ^ is_split},
        "threshold": {"cuts": cuts},
        "children": {
            "left": np.where(is_split, tree.right, tree.left),
            "right": np.where(is_split, tree.left, tree.right),
        },
        "input": {"input": np.where(is_split, (tree.input + 1) % 3, tree.input).astype(np.int32)},
        "sets": {"cuts": tree.cuts[is_kept], "cut_start": np.arange(tree.split_count + 1, dtype=np.int32)},
    }
    kind = generator.choice(list(mutations))
    trees = replace_item(forest.trees, index, replace(tree, **mutations[kind]))
    return replace(forest, trees=trees), f"{kind} of tree {index}, split {split}"


def classify_mutants(subject, model, export_mutant):
    generator = np.random.default_rng(0)
    is_accepted = ~np.isnan(subject.expected[:, 0])
    assert not subject.violates_contract(compute_outputs(model, subject.fresh_rows[is_accepted]), is_accepted)
    outcomes = {}
    for number in range(MUTANT_COUNT):
        mutant, description = (mutate_forest if isinstance(model, Forest) else mutate_graph)(model, generator)
        outcome = "equivalent"
        if subject.violates_contract(compute_outputs(mutant, subject.fresh_rows[is_accepted]), is_accepted):
            try:
                export_mutant(mutant)
                outcome = "survived"
            except VerificationError:
                outcome = "caught"
        outcomes[f"{number}: {description}"] = outcome
    return outcomes


def export_on_host(imported, **options):
    """Runs the part of `export` that needs no emulator."""
    verify_model_on_host(generate_model_artifact(imported, **options))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_export_catches_importer_mutants(name):
    subject = create_subject(name)
    imported = open_model(subject.estimator)
    outcomes = classify_mutants(subject, imported.model, lambda mutant: export_on_host(replace(imported, model=mutant)))
    assert_no_survivors(f"Importer of {name}", outcomes)


def test_export_catches_ranking_mutants(monkeypatch):
    subject = create_subject("forest")
    imported = open_model(subject.estimator)

    def export_mutant(mutant):
        monkeypatch.setattr(flow, "rank_forest", lambda _: rank_forest(mutant))
        export_on_host(imported)

    outcomes = classify_mutants(subject, imported.model, export_mutant)
    # Ranking does not read the leaf values.
    assert_no_survivors("Ranking", {mutant: outcome for mutant, outcome in outcomes.items() if "leaf" not in mutant})


def patch_simplification(monkeypatch, mutant):
    monkeypatch.setattr(flow, "simplify_graph", lambda graph: graph if graph.is_quantized else mutant)


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_export_catches_simplification_mutants(monkeypatch, quantize):
    subject = create_subject("relu_regressor")
    imported = open_model(subject.estimator)

    def export_mutant(mutant):
        patch_simplification(monkeypatch, mutant)
        export_on_host(imported, rows=subject.training_table, quantize=quantize)

    outcomes = classify_mutants(subject, optimize_graph(imported.model), export_mutant)
    assert_no_survivors(f"Simplification, quantize={quantize}", outcomes)


@pytest.mark.parametrize(
    ("target", "quantize"), [("c", "int8"), ("tflite", "int8"), ("verilog", "int8"), ("onnx", None)]
)
def test_a_negated_last_layer_fails_for_every_target(tmp_path, monkeypatch, target, quantize):
    subject = create_subject("relu_regressor")
    graph = optimize_graph(open_model(subject.estimator).model)
    last = graph.nodes[-1]
    negated = replace(last, op=ops.Dense(-last.op.weights, -last.op.bias))
    patch_simplification(monkeypatch, replace(graph, nodes=(*graph.nodes[:-1], negated)))
    with pytest.raises(VerificationError, match="fails its check"):
        owc_embed.export(subject.estimator, tmp_path, target=target, quantize=quantize, rows=subject.training_table)
    assert not list(tmp_path.iterdir())
