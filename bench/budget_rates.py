"""Fits the cost model of `train --flash` to small compiled models, and rewrites rates.json. Takes a few minutes.

python -m bench.budget_rates [trees] [networks]
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, product

import numpy as np
from scipy.optimize import nnls

from bench.parts import select_parts
from owc_embed.backends.c.options import CodegenOptions, OptimizationGoal
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.runner import ModelRunner, ModelSources
from owc_embed.components.model.spec import ModelSpec
from owc_embed.cpus import Cpu
from owc_embed.estimators.compact.ensembles import EnsembleConfig
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.model_file import SavedModel
from owc_embed.passes.flow import optimize_graph, quantize_graph
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.executor_unicorn import UnicornExecutor
from owc_embed.training.budget.counts import Counts, EnsembleCounter, count_graph_parts
from owc_embed.training.budget.estimating import RATE_CPUS, RATES_FILE, CodeForm
from owc_embed.training.budget.limits import ResourceUsage
from owc_embed.training.budget.trees import build_forest, create_ensemble
from owc_embed.training.conversion import fit_model
from owc_embed.training.dataset import Dataset, Feature
from owc_embed.training.estimator_config import EstimatorConfig

GOALS: tuple[OptimizationGoal, ...] = ("speed", "size")
PARTS = {
    ("trees", "flash"): "once trees splits split_bits cuts ends table has_exponential",
    ("trees", "cycles"): "once trees steps searches ends sums exponentials",
    ("trees", "ram"): "once ends",
    ("branches", "flash"): "once splits direct_splits ranked_inputs ranked_cuts outputs table has_exponential",
    ("branches", "cycles"): "once trees steps direct_steps ranked_inputs outputs sums exponentials",
    ("branches", "ram"): "once trees ranked_inputs outputs",
    ("float", "flash"): "once layers weights units distances terms ends has_exponential",
    ("float", "cycles"): "once weights units distances exponentials terms ends",
    ("float", "ram"): "once widest",
    ("integer", "flash"): "once layers weights units ends",
    ("integer", "cycles"): "weights units ends",
    ("integer", "ram"): "once widest ends",
}
# The input count, the output count (negative for a class count), and then the model settings.
ENSEMBLES = [
    (3, 1, 1, EnsembleConfig("boosting", 4)),
    (4, 1, 6, EnsembleConfig("boosting", 8, bins=8)),
    (12, 1, 1, EnsembleConfig("boosting", 150, bins=32)),
    (5, 1, 50, EnsembleConfig("boosting", 6)),
    (6, 1, 12, EnsembleConfig("boosting", 100, bins=32)),
    (4, 1, 20, EnsembleConfig("boosting", 40, bins=512, levels=128)),
    (20, 1, 20, EnsembleConfig("boosting", 20, levels=8)),
    (5, 1, 4, EnsembleConfig("extra-trees", 200, depth=20, bins=128, random_thresholds=True)),
    (5, 12, 10, EnsembleConfig("boosting", 16)),
    (8, 3, 3, EnsembleConfig("forest", 60)),
    (40, 1, 8, EnsembleConfig("forest", 40)),
    (6, -2, 10, EnsembleConfig("boosting", 12)),
    (6, -6, 20, EnsembleConfig("boosting", 8)),
]
NETWORKS = [
    (4, 1, EstimatorConfig("mlp", hidden=(8,), decay=0.1, epochs=2)),
    (24, 1, EstimatorConfig("mlp", hidden=(16,), decay=0.1, epochs=2)),
    (4, 1, EstimatorConfig("mlp", hidden=(96,), decay=0.1, epochs=2)),
    (6, 12, EstimatorConfig("mlp", hidden=(24, 24), decay=0.1, epochs=2)),
    (8, 1, EstimatorConfig("mlp", hidden=(16, 16, 16), decay=0.1, epochs=2)),
    (7, 1, EstimatorConfig("mlp", hidden=(80, 80, 80), decay=0.1, epochs=2)),
    (3, 1, EstimatorConfig("linear")),
    (10, -5, EstimatorConfig("linear")),
    (8, 1, EstimatorConfig("quadratic")),
    (3, 1, EstimatorConfig("rbf", centres=60)),
    (16, 3, EstimatorConfig("rbf", centres=30)),
]


def create_synthetic_dataset(input_count: int, output_count: int) -> Dataset:
    rng = np.random.default_rng(input_count)
    rows = rng.standard_normal((2000, input_count), np.float32)
    targets = np.sin(rows @ rng.standard_normal((input_count, abs(output_count))) / input_count**0.5)
    targets += 0.1 * rng.standard_normal(targets.shape)
    features = tuple(Feature(f"x{i}") for i in range(input_count))
    if output_count < 0:
        return Dataset(features, rows, ("y",), targets.argmax(axis=1), tuple(range(-output_count)), {}, {}, {})
    return Dataset(features, rows, tuple(f"y{i}" for i in range(output_count)), targets, None, {}, {}, {})


def iter_sample_forests() -> Iterator[tuple[str, Forest | Graph, Counts, Dataset]]:
    for input_count, output_count, tree_count, ensemble_config in ENSEMBLES:
        data = create_synthetic_dataset(input_count, output_count)
        ensemble = create_ensemble(ensemble_config, data, 0)
        counter = EnsembleCounter(ensemble)
        counts = [counter.count_next_tree(steps) for _, steps in islice(ensemble.iterate_stages(data.rows), tree_count)]
        yield "trees", build_forest(ensemble, tree_count, data), counts[-1], data


def iter_sample_networks() -> Iterator[tuple[str, Forest | Graph, Counts, Dataset]]:
    for input_count, output_count, estimator_config in NETWORKS:
        data = create_synthetic_dataset(input_count, output_count)
        model = fit_model(estimator_config, data)
        assert isinstance(model, Graph)
        graph = optimize_graph(model)
        yield "float", graph, count_graph_parts(graph), data
        if estimator_config.model == "mlp":
            yield "int8", quantize_graph(graph, data.rows, "int8"), count_graph_parts(graph), data
            yield "int16", quantize_graph(graph, data.rows, "int16"), count_graph_parts(graph), data


def measure_resource_usage(model: Forest | Graph, data: Dataset, cpu: Cpu, goal: OptimizationGoal) -> ResourceUsage:
    artifact = build_model_artifact(
        ModelSpec(open_model(SavedModel(model, data.rows[:50], {})), CodegenOptions("model", cpu, goal))
    )
    signature = model.signature
    rows = artifact.vectors["rows"]
    sources = ModelSources("model", artifact.sources, rows.shape[1], len(signature.outputs), bool(signature.labels))
    executor = UnicornExecutor(sources.render_harness(), cpu, cross_compiler(cpu, None))
    core = ModelRunner(sources, executor)
    costs = [
        core.measure_cost(row) for row in rows[select_evenly_spaced(len(rows), 200 if isinstance(model, Forest) else 3)]
    ]
    ram = core.work_size + executor.static_ram + max(cost.stack for cost in costs)
    return ResourceUsage(executor.flash, max(cost.cycles for cost in costs), ram)


def main() -> None:
    samples = {"trees": iter_sample_forests(), "networks": iter_sample_networks()}
    models = chain.from_iterable(samples[kind] for kind in select_parts(samples))
    measured = defaultdict(list)
    for (numbers, model, counts, data), cpu, goal in product(models, RATE_CPUS, GOALS):
        measured[cpu, CodeForm(numbers, goal)].append((counts, measure_resource_usage(model, data, cpu, goal)))
    all_rates = json.loads(RATES_FILE.read_text())
    for ((cpu, form), pairs), cost in product(measured.items(), ResourceUsage._fields):
        kind = "integer" if form.numbers.startswith("int") else form.numbers
        parts = PARTS["branches" if form == ("trees", "speed") else kind, cost].split()
        relative_counts = np.array(
            [[counts.get(part, 0) / getattr(usage, cost) for part in parts] for counts, usage in pairs]
        )
        rates = nnls(relative_counts, np.ones(len(pairs)))[0]
        print(f"{form.format_key(cpu, cost)}: maximum relative error {np.abs(relative_counts @ rates - 1).max():.0%}")
        nonzero_rates = {part: float(f"{rate:.4g}") for part, rate in zip(parts, rates, strict=True) if rate}
        all_rates[form.format_key(cpu, cost)] = nonzero_rates
    lines = [f' "{key}": {json.dumps(value)}' for key, value in all_rates.items()]
    RATES_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
