import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed.common.errors import OwcError
from owc_embed.components.model.loading import compute_outputs
from owc_embed.estimators.compact.ensembles import EnsembleConfig
from owc_embed.report.page import Plot
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions
from owc_embed.training.bounds import Bounds
from owc_embed.training.budget.candidates import Candidate
from owc_embed.training.budget.estimating import CodeForm
from owc_embed.training.budget.limits import parse_budget
from owc_embed.training.budget.selected_candidate import SelectedCandidate
from owc_embed.training.conversion import OutputStage
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.reports.budget import format_budget_lines
from owc_embed.training.reports.budget_page import build_budget_blocks
from owc_embed.training.search_summaries import BudgetSummary, SearchSummary

EMPTY_SEARCH = SearchSummary(
    measure="RMSE", folds=0, fitted_rows=0, fits=0, compiled=0, families=[], points=[], skipped=[]
)

pytestmark = pytest.mark.usefixtures("quick_checks")


@pytest.fixture(autouse=True)
def reduced_workload(monkeypatch):
    monkeypatch.setattr("owc_embed.training.budget.searching._MAX_ROUNDS", 1)


def create_table(rows=200):
    rng = np.random.default_rng(0)
    a = rng.uniform(-2, 2, rows)
    b = rng.uniform(-2, 2, rows)
    side = rng.choice(["left", "right"], rows)
    return pd.DataFrame({"a": a, "b": b, "side": side, "y": a * b + (side == "left") + rng.normal(0, 0.1, rows)})


def map_on_copies(work, items, *_):
    """Emulates worker processes, without their startup time: runs on pickled copies, in reverse order."""
    return [pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(item))) for item in items[::-1]][::-1]


def measure_export(model, directory, **options):
    ((cpu, core),) = owc_embed.export(model, directory, **options)["cores"].items()
    return cpu, {"flash": core["flash"], "cycles": core["worst_cycles"], "ram": core["ram"] + core["stack"]}


@pytest.mark.parametrize(
    ("text", "size"),
    [("24k", 24_576), ("24 kB", 24_576), ("24KiB", 24_576), ("1.5M", 1_572_864), (24000, 24_000), ("24,000 B", 24_000)],
)
def test_size_limits_are_parsed(text, size):
    assert parse_budget(None, text, "5k", text).limits == {"flash": size, "cycles": 5000, "ram": size}


@pytest.mark.parametrize("text", ["", "0", "-1", "1.5", "1,5k", "24 q", "nan", "1e9", "9" * 5000, "5000M", True])
def test_invalid_limit_error_names_the_option(text):
    with pytest.raises(OwcError, match="`flash` must be a number of bytes"):
        parse_budget(None, text, None, None)


def test_cpu_without_a_limit_is_rejected():
    assert parse_budget(None, None, None, None) is None
    with pytest.raises(OwcError, match="Add a limit"):
        parse_budget("cortex-m4", None, None, None)


def test_a_part_limits_flash_and_ram():
    assert parse_budget("rp2040", None, None, None).limits == {"flash": 2 * 2**20, "ram": 264 * 1024}
    assert parse_budget("stm32g4", "1M", 900, "2k").limits == {"flash": 512 * 1024, "cycles": 900, "ram": 2048}
    with pytest.raises(OwcError, match="nothing is compiled for esp32-s3"):
        parse_budget("esp32-s3", "24k", None, None)


@pytest.mark.parametrize(
    ("part", "unit", "note"), [("stm32f4", "cycles", "uncalibrated"), ("rp2350", "instructions", "no cycle model")]
)
def test_a_part_is_measured_in_its_own_unit(tmp_path, part, unit, note):
    trained = owc_embed.train(create_table(100), "y", model="tree", report=False, cpu=part, cycles=300, jobs=1)
    summary = trained.summary["budget"]
    core = owc_embed.export(trained, tmp_path)["cores"][part]
    assert summary["cost"][unit] == core[f"worst_{unit}"] <= summary["limits"][unit] == 300
    assert ("cycles" in json.dumps(summary)) == (unit == "cycles")
    text = " ".join(format_budget_lines(BudgetSummary.from_dict(summary)))
    assert f"of 300 {unit} at worst" in text and note in text


def test_default_export_has_the_measured_cost(tmp_path):
    path = tmp_path / "model.owc"
    limits = {"flash": 2500, "cycles": 1500, "ram": 200}
    trained = owc_embed.train(create_table(150), "y", out=path, report=False, cpu="rv32imc", jobs=1, **limits)
    summary = json.loads(json.dumps(trained.summary["budget"], allow_nan=False))
    assert measure_export(path, tmp_path / "c") == ("rv32imc", summary["cost"])
    assert all(summary["cost"][name] <= limit for name, limit in limits.items())
    assert trained.summary["held_out"]["targets"]["y"]["r2"] > 0.7
    assert len(summary["families"]) == 8
    assert f"{summary['cost']['flash']:,} of 2,500 bytes" in " ".join(
        format_budget_lines(BudgetSummary.from_dict(summary))
    )
    assert sum(isinstance(block, Plot) for block in build_budget_blocks(BudgetSummary.from_dict(summary))) == 2

    assert measure_export(path, tmp_path / "other", cpu="cortex-m4", optimize="size")[0] == "cortex-m4"
    for corrupt in (
        "size",
        *(trained.metadata["export"] | {key: ["z80"]} for key in ("cpu", "optimize", "quantize", "x")),
    ):
        with pytest.raises(OwcError, match="are corrupt"):
            owc_embed.export(replace(trained, metadata={"export": corrupt}), tmp_path / "corrupt")


def test_classifier_without_fpu_is_quantised_independently_of_trial_order(tmp_path, monkeypatch):
    frame = create_table(120).assign(y=lambda t: np.where(t.y > 1, "up", np.where(t.y < 0, "down", "level")))
    options = {"model": "mlp", "cpu": "cortex-m0plus", "cycles": 9000}
    one = owc_embed.train(frame, "y", out=tmp_path / "1.owc", report=False, jobs=1, **options)
    monkeypatch.setattr("owc_embed.training.budget.trial_cache.map_parallel", map_on_copies)
    two = owc_embed.train(frame, "y", out=tmp_path / "2.owc", report=False, jobs=1, **options)
    assert one.summary["budget"] == two.summary["budget"]
    assert (tmp_path / "1.owc").read_bytes() == (tmp_path / "2.owc").read_bytes()
    dtype = one.metadata["export"]["quantize"]
    assert dtype in ("int8", "int16")
    assert one.summary["held_out"]["accuracy"] > 0.7
    assert measure_export(tmp_path / "1.owc", tmp_path) == ("cortex-m0plus", one.summary["budget"]["cost"])
    default, explicit, floats = (
        owc_embed.compile(one, quantize=q).predict_proba(one.rows) for q in (None, dtype, "none")
    )
    np.testing.assert_array_equal(default, explicit)
    np.testing.assert_allclose(floats, compute_outputs(one.model, one.rows), atol=1e-5)
    assert not np.array_equal(default, floats)


def test_infeasible_budget_error_names_the_closest_model():
    with pytest.raises(OwcError, match=r"closest is tree \(1 tree of up to 2 leaves\).* over the limit. Try `flash="):
        owc_embed.train(create_table(), "y", zoo="tree,rbf", flash=20, jobs=1)
    with pytest.raises(OwcError, match="cannot size"):
        owc_embed.train(create_table(), "y", model="knn", flash="8k", jobs=1)


def test_final_model_shrinks_to_the_budget_and_its_bounds_round_outward():
    data = prepare_dataset(open_table(create_table(), ReadOptions()), ["y"])
    winner = Candidate(EnsembleConfig("boosting", 16), CodeForm("trees", "size"), 40)
    selected = SelectedCandidate(parse_budget(None, 1800, None, None), winner, 0, EMPTY_SEARCH)
    final = selected.shrink_to_budget(winner.fit(data, 0), OutputStage(Bounds(np.array([-0.3]), np.array([0.7]))))
    assert final.summary.model.shrunk
    assert 1500 < final.summary.cost["flash"] <= 1800
    assert final.export_settings.to_dict() == {"cpu": "cortex-m4", "optimize": "size", "quantize": None}
    middle, lower, upper = final.model.predict(data.rows[:1])[0]
    assert 0.3 <= middle - lower < 0.34
    assert 0.7 <= upper - middle < 0.74


def test_shrunk_model_has_recalibrated_bounds(monkeypatch):
    too_large = Candidate(EnsembleConfig("boosting", 8), CodeForm("trees", "size"), 40)
    monkeypatch.setattr(
        "owc_embed.training.table_trainer.search_candidates",
        lambda budget, *_: SelectedCandidate(budget, too_large, 0, EMPTY_SEARCH),
    )
    x = np.random.default_rng(0).uniform(0, 6, (400, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.sin(x).sum(axis=1)})
    trained = owc_embed.train(table[:200], "y", flash=700, bounds=0.8, test_fraction=0.5, jobs=1)
    predictions = owc_embed.predict(trained, table[200:])
    truth = table.y[200:]
    assert len(trained.model.trees) < 20
    assert truth.between(predictions["y lower"], predictions["y upper"]).mean() > 0.7
