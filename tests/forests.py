"""Builds forests directly in the IR, draws edge cases with Hypothesis, and runs their generated C."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from owc_embed.backends.c.forest.generate import generate_batch_c, generate_forest_c
from owc_embed.backends.c.forest.m2cgen_engine import generate_m2cgen_c
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.model.forest_vectors import prepare_forest
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.runner import ModelSources
from owc_embed.cpus import find_cpu
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys
from owc_embed.ir.forest import Forest, LinkFunction, Tree
from owc_embed.ir.signature import FLOAT32_MAX, Input, Signature
from owc_embed.toolchain.compilers import cross_compiler
from tests.artifacts import (
    create_emulated_runner,
    create_host_runner,
)

LAYOUTS = ("speed", "size", "m2cgen", "batch")
LINKS = ("identity", "exp", "expm1", "square", "signed_square", "sigmoid", "softmax", "sorted")
EDGES = np.float32([-np.inf, -FLOAT32_MAX, -1, -1e-38, -1e-45, 0, 1e-45, 3e-45, 1e-38, 0.5, 1, FLOAT32_MAX])
THRESHOLD_DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "positive": lambda rng, n: rng.uniform(0, 65535, n),
    "negative": lambda rng, n: -rng.lognormal(size=n),
    "decades": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-44, 38, n),
    "adjacent": lambda rng, n: from_ordered_keys(to_ordered_keys(1.0) + np.arange(n)),
    "denormal": lambda rng, n: from_ordered_keys(np.arange(n) - n // 2),
    "outliers": lambda rng, n: np.append(rng.normal(100, 1, n), [-1e30, 1e30]),
    "edges": lambda rng, n: np.append(EDGES, rng.normal(size=n // 2)),
}


def create_threshold_pool(kind, rng, n):
    return np.unique(
        np.float32(THRESHOLD_DISTRIBUTIONS[kind](rng, n)) + np.float32(0)
    )  # adding zero turns −0.0 into 0.0


def make_tree(splits, values, first_margin=0):
    """Each split is (input, cuts, missing_left, left, right, left_share)."""
    inputs, thresholds, missing_left, left, right, shares = zip(*splits, strict=True) if splits else [()] * 6
    return Tree(
        np.array(inputs, np.int32),
        np.cumsum([0, *map(len, thresholds)], dtype=np.int32),
        np.concatenate([[], *thresholds]).astype(np.float32),
        np.array(missing_left, bool),
        np.array(left, np.int32),
        np.array(right, np.int32),
        np.array(shares, np.float32),
        np.array(values, float).reshape(len(splits) + 1, -1),
        first_margin,
    )


def create_random_tree(rng, pools, n_splits, values, first_margin=0, set_share=0.0):
    """Returns a tree whose thresholds mostly lie in the range that reaches each split, so few branches are dead."""
    splits = []
    n_leaves = 0
    root = [0]
    pending = [(n_splits, [(0, len(pool)) for pool in pools], root, 0)]
    while pending:
        size, spans, parent, side = pending.pop()
        if not size:
            parent[side] = ~n_leaves
            n_leaves = n_leaves + 1
            continue
        index = int(rng.integers(len(pools)))
        pool = pools[index]
        (low, high) = spans[index]
        below = spans[:]
        above = spans[:]
        if rng.random() < set_share or low >= high:
            thresholds = np.unique(rng.choice(pool, rng.choice([0, 2, 3, 6]) if set_share else 1))
        else:
            position = int(rng.integers(low, high) + rng.integers(low, high)) // 2
            thresholds = [pool[position]]
            below[index] = (low, position)
            above[index] = (position + 1, high)
        parent[side] = len(splits)
        splits.append([index, thresholds, rng.random() < 0.5, 0, 0, rng.uniform(0.05, 0.95)])
        on_left = int(rng.integers(size))
        pending += (size - 1 - on_left, above, splits[-1], 4), (on_left, below, splits[-1], 3)
    return make_tree(splits, values(n_leaves), first_margin)


def make_forest(inputs, trees, base=(0.0,), link="identity", labels=None):
    """`inputs` is a count of unconstrained inputs, or a list of Input."""
    inputs = [Input(f"x{i}") for i in range(inputs)] if isinstance(inputs, int) else inputs
    outputs = tuple(map(str, labels)) if labels else tuple(f"y{i}" for i in range(len(base)))
    link = LinkFunction(link) if isinstance(link, str) else link
    return Forest(Signature(tuple(inputs), outputs, labels), tuple(trees), np.array(base, float), link)


@st.composite
def draw_forest(draw):
    """Draws a forest: Hypothesis chooses its structure, and a seeded generator its values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = draw(st.lists(st.sampled_from(list(THRESHOLD_DISTRIBUTIONS)), min_size=1, max_size=11))
    pools = [create_threshold_pool(kind, rng, rng.choice([1, 5, 40, 900])) for kind in kinds]
    inputs = [Input(f"x{i}") for i in range(len(pools))]
    for index in draw(st.sets(st.integers(0, len(pools) - 1), max_size=2)):
        only = tuple(np.unique(rng.choice([*pools[index], 2, 3], 5).clip(-9, 9)).astype(np.float32).tolist())
        inputs[index] = Input(f"x{index}", None, draw(st.booleans()), only=draw(st.sampled_from([None, only])))
        if inputs[index].only is None and draw(st.booleans()):
            low, high = draw(st.sampled_from([(only[0], only[-1]), (only[0], np.inf), (-np.inf, only[-1])]))
            inputs[index] = replace(inputs[index], low=low, high=high)

    link = draw(st.sampled_from(("identity", "identity", "votes", *LINKS)))
    n_outputs = draw(st.sampled_from([2, 3, 10] if link in ("votes", "softmax", "sorted") else [1, 1, 2, 5]))
    sizes = draw(st.lists(st.sampled_from([1, 0, 2, 7, 30, 150]), max_size=12))
    distribution = (
        draw(st.sampled_from(["normal", "counts", "decades", "tiny", "huge"])) if link == "identity" else "normal"
    )
    leaves = {
        "normal": lambda shape: rng.normal(size=shape),
        "counts": lambda shape: rng.integers(0, 4, shape),
        "decades": lambda shape: 10 ** rng.uniform(-20, 0, shape),
        "tiny": lambda shape: rng.normal(size=shape) * 1e-36,
        "huge": lambda shape: rng.normal(size=shape) * 1e36,
    }[distribution]
    set_share = draw(st.sampled_from([0.0, 0.3]))
    trees = []
    if link == "votes":
        for size in (sizes := [*sizes, 3]):
            shares = rng.dirichlet([0.2] * n_outputs, size + 1) / len(sizes)
            trees.append(create_random_tree(rng, pools, size, lambda _, shares=shares: shares, 0, set_share))
        return make_forest(inputs, trees, [0] * n_outputs, labels=tuple(range(-1, n_outputs - 1)))
    width = draw(st.sampled_from([1, n_outputs]))
    for size in sizes:
        first = int(rng.integers(n_outputs - width + 1))
        trees.append(create_random_tree(rng, pools, size, lambda n: leaves((n, width)), first, set_share))
    if link not in ("identity", "softmax") and draw(st.booleans()):
        link = LinkFunction(link, tuple(rng.normal(size=n_outputs)), tuple(rng.normal(size=n_outputs)))
    labels = tuple(f"class {i}" for i in range(n_outputs)) if link == "softmax" else None
    return make_forest(inputs, trees, leaves(n_outputs), link, labels)


def create_edge_case_rows(forest, n_rows=400):
    """Returns rows of thresholds, their neighbours, float32 extremes and NaN. Some rows are invalid."""
    rng = np.random.default_rng(1)
    columns = []
    for index, column in enumerate(forest.signature.inputs):
        thresholds = [tree.cuts[np.repeat(tree.input, np.diff(tree.cut_start)) == index] for tree in forest.trees]
        keys = to_ordered_keys(np.concatenate([EDGES, [column.low, column.high], *thresholds]))[:, None] + [-1, 0, 1]
        values = rng.choice(
            from_ordered_keys(keys.ravel().clip(to_ordered_keys(-np.inf), to_ordered_keys(np.inf))), n_rows
        )
        if column.only:
            values = np.where(rng.random(n_rows) < 0.8, rng.choice(np.float32(column.only), n_rows), values)
        special = rng.choice(np.float32([np.nan, -np.nan, -0.0, np.inf]), n_rows)
        columns.append(np.where(rng.random(n_rows) < 0.15, special, values))
    return np.column_stack(columns)


def find_invalid_rows(signature, rows):
    by_input = [
        np.where(np.isnan(x), not column.accepts_missing, column.only is not None and ~np.isin(x, column.only))
        | (column.is_bounded & ((x < column.low) | (x > column.high)))
        for column, x in zip(signature.inputs, rows.T, strict=True)
    ]
    return np.any(by_input, axis=0)


def to_imported(model):
    if isinstance(model, Forest):
        return ImportedModel(model, lambda rows: ReferenceOutputs(model.predict(rows)), "the IR")
    return open_model(model)


class GeneratedForest:
    """The unverified C of an IR forest or a fitted estimator."""

    def __init__(self, model, layout, cpu="cortex-m4", name="m"):
        imported = to_imported(model)
        self.cpu = find_cpu(cpu)
        self.prepared = prepare_forest(imported, None, 1e-4, exact=layout != "m2cgen")
        integer = self.prepared.integer
        signature = imported.model.signature
        if layout == "batch":
            self.files = generate_batch_c(integer, CodegenOptions(name)).files
        elif layout == "m2cgen":
            self.files = generate_m2cgen_c(imported.model, integer.ranked, CodegenOptions(name, self.cpu)).files
        else:
            self.files = generate_forest_c(integer, CodegenOptions(name, self.cpu, layout)).files
        shape = len(signature.inputs), len(signature.outputs)
        self.sources = ModelSources(name, self.files, *shape, bool(signature.labels))

    def run_on_host(self, rows, flags=("-O0",)):
        return create_host_runner(self.sources, flags=flags).run(np.asarray(rows, np.float32))

    def load_emulator(self, compiler=None, flags=()):
        return create_emulated_runner(self.sources, self.cpu, cross_compiler(self.cpu, compiler), flags)

    def write_files(self, directory):
        for file, text in self.files.items():
            (directory / file).write_text(text, encoding="utf-8")
