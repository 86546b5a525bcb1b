"""Large tables are sampled for the final fit and the conversion check, and smaller ones are not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed.common.errors import VerificationError
from owc_embed.ir.signature import ObservedRange
from owc_embed.training import conversion, fitting, row_limits
from owc_embed.training.dataset import Dataset, Feature
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.networks import BUILDERS
from owc_embed.training.selection.zoo import ZOOS, build_grid


def create_dataset(row_count, column_count):
    """The arrays are broadcast, so they take no memory."""
    features = tuple(Feature(f"x{index}") for index in range(column_count))
    rows = np.broadcast_to(np.float32(0), (row_count, column_count))
    return Dataset(features, rows, ("y",), np.broadcast_to(0.0, (row_count, 1)), None, {}, {}, {})


@pytest.mark.parametrize("model", ZOOS["full"])
def test_tables_of_25000_rows_are_never_sampled(model):
    assert row_limits.compute_sample_size(EstimatorConfig(model), create_dataset(25_000, 2000)) == 25_000


@pytest.mark.parametrize("model", ["boosting", "forest", "extra-trees", "tree", "rbf"])
def test_every_tuned_variant_is_sampled(model):
    data = create_dataset(1_000_000, 30)
    assert all(row_limits.compute_sample_size(each, data) < 500_000 for each in build_grid(EstimatorConfig(model), 99))


@pytest.mark.parametrize(
    "config",
    [
        EstimatorConfig("boosting", leaves=50),
        EstimatorConfig("tree", depth=20),
        EstimatorConfig("rbf", centres=500),
        EstimatorConfig("mlp", epochs=5),
    ],
)
def test_explicit_size_uses_all_rows(config):
    assert row_limits.compute_sample_size(config, create_dataset(5_000_000, 30)) == 5_000_000


@pytest.mark.parametrize(("row_count", "epochs"), [(250_000, 40), (1_000_000, 10)])
def test_default_epochs_fall_with_the_row_count(row_count, epochs):
    assert BUILDERS["mlp"](EstimatorConfig("mlp"), create_dataset(row_count, 3)).max_iter == epochs


def test_sampled_fit_covers_a_sorted_table_and_keeps_a_rare_class(monkeypatch):
    monkeypatch.setitem(row_limits._ROW_LIMITS, "tree", row_limits._RowLimit(0, 300))
    monkeypatch.setattr(fitting, "_BATCH_ROWS", 250)
    x = np.linspace(0, 1, 3000)
    frame = pd.DataFrame({"x": x, "y": np.select([x < 0.001, x < 0.8], ["rare", "low"], "high")})
    trained = owc_embed.train(frame, "y", "x", model="tree")
    assert (trained.summary["rows"], trained.summary["fitted_rows"]) == (3000, 300)
    assert trained.summary["held_out"]["rows"] == 600
    assert trained.summary["held_out"]["accuracy"] > 0.98
    assert trained.model.trees[0].split_count == 2
    assert trained.model.signature.inputs[0].seen == ObservedRange(0, 1, False)


@pytest.mark.parametrize("value", [-5, 5, np.nan])
def test_sampled_conversion_check_includes_extreme_and_missing_values(monkeypatch, value):
    rows = np.random.default_rng(0).uniform(size=(2000, 1)).astype(np.float32)
    data = replace(create_dataset(2000, 1), rows=rows, target_values=rows.astype(float))
    rows[1234] = value
    compute_outputs = conversion.compute_outputs
    monkeypatch.setattr(conversion, "_MAX_VERIFIED_ROWS", 10)
    monkeypatch.setattr(conversion, "compute_outputs", lambda model, x: compute_outputs(model, x) + ~(np.abs(x) <= 1))
    with pytest.raises(VerificationError):
        conversion.fit_model(EstimatorConfig("linear"), data)
