import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import friedmanchisquare
from sklearn import metrics
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression

from owc_embed.tables.reading import open_table
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.estimator_config import EstimatorConfig, EstimatorOptions
from owc_embed.training.fitting import fit_estimator, predict_outputs
from owc_embed.training.importance import compute_permutation_importance
from owc_embed.training.selection.baselines import find_low_cardinality_columns, predict_group_means
from owc_embed.training.selection.limits import compute_search_limits
from owc_embed.training.selection.search import select_model
from owc_embed.training.selection.statistics import find_ties_with_best, run_friedman_test
from owc_embed.training.selection.trials import Trial, TrialRunner
from owc_embed.training.selection.zoo import build_grid, list_candidates
from owc_embed.training.splits import sample_rows, split_randomly

TABLE = simulate_path_loss(200, 0)
DATA = prepare_dataset(open_table(TABLE), "Path Loss")
CLASSES = prepare_dataset(open_table(TABLE), "Weather")


@given(st.integers(0, 1000), st.integers(3, 8), st.integers(3, 10))
def test_friedman_agrees_with_scipy(seed, candidate_count, split_count):
    losses = np.random.default_rng(seed).integers(0, 6, (candidate_count, split_count)).astype(float)
    test = run_friedman_test(losses)
    expected = friedmanchisquare(*losses)
    assert (test.statistic, test.p) == pytest.approx((expected.statistic, expected.pvalue), abs=1e-9)


def test_kendalls_w_ranges_from_0_to_1():
    assert run_friedman_test(np.arange(12.0).reshape(4, 3)).kendalls_w == 1
    assert run_friedman_test(np.array([[1.0, 2, 3], [2, 3, 1], [3, 1, 2]])).kendalls_w == 0
    assert run_friedman_test(np.ones((3, 3))) is None


def test_tie_requires_an_insignificant_and_small_gap():
    best = np.ones(4)
    swing = np.array([1, -1, 1, -1])
    losses = np.array([best, best + 0.01 + 0.05 * swing, best + 0.01, best + 0.2 + swing])
    assert find_ties_with_best(losses, 0.03).tolist() == [True, True, False, False]


@pytest.mark.parametrize("data", [DATA, CLASSES])
def test_scores_agree_with_scikit_learn(data):
    validation_mask = split_randomly(data, 0.3, 0)
    trial = Trial(EstimatorConfig("ridge"), tuple(range(len(data.features))))
    scores = TrialRunner(data, [validation_mask], None).run_trials("", [trial], 1)[trial][0].scores
    truth = data.target_values[validation_mask]
    predictions = predict_outputs(fit_estimator(trial.config, data, ~validation_mask), data.rows[validation_mask])
    if data.labels is None:
        oracles = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
    else:
        oracles = {"log_loss": metrics.log_loss, "brier": metrics.brier_score_loss}
        assert scores["accuracy"] == metrics.accuracy_score(truth, predictions.argmax(axis=1))
    assert {name: scores[name] for name in oracles} == pytest.approx(
        {n: f(truth, predictions) for n, f in oracles.items()}
    )


def test_lookup_agrees_with_pandas():
    columns = find_low_cardinality_columns(DATA)
    names = [DATA.features[i].name for i in columns]
    assert set(names) == {"Lane", "Turbulence", "Weather"}
    expected = TABLE.groupby(names)["Path Loss"].transform("mean")
    np.testing.assert_allclose(predict_group_means(DATA, columns, DATA.rows)[:, 0], expected)
    np.testing.assert_allclose(predict_group_means(DATA, columns, DATA.rows[:1] + 99), TABLE["Path Loss"].mean())


def test_every_grid_starts_from_the_default():
    for config in list_candidates("full", 3):
        assert build_grid(config, 12)[0] == config
        assert len(build_grid(config, 3)) <= 5


@pytest.mark.parametrize(
    ("options", "model"),
    [({"trees": 3}, "boosting"), ({"hidden": "8"}, "mlp"), ({"centres": 5}, "rbf"), ({"neighbours": 2}, "knn")],
)
def test_size_implies_a_model(options, model):
    assert EstimatorOptions.from_options(options).resolve_config(0).model == model
    assert EstimatorOptions.from_options({"trees": None}).resolve_config(0) is None


def test_large_table_is_sampled():
    large = DATA.select_rows(np.arange(150_000) % 200)
    limits = compute_search_limits(large, thorough=False)
    assert len(sample_rows(large, limits.max_rows, 0).rows) == limits.max_rows < 8000


def test_sample_keeps_every_class():
    rare = prepare_dataset(open_table(pd.DataFrame({"x": range(500), "y": ["rare"] + ["usual"] * 499})), "y")
    assert set(sample_rows(rare, 20, 0).target_values) == {0, 1}


def test_every_validation_split_comes_from_the_splitter():
    seeds = []

    def split_last_rows(data, fraction, seed):
        seeds.append(seed)
        return np.arange(len(data.rows)) >= (1 - fraction) * len(data.rows)

    choice = select_model(DATA, [EstimatorConfig("linear")], split_last_rows, select_features=False)
    assert len(set(seeds)) == choice.summary.reshuffles
    assert max(entry.scores["rmse"].std for entry in choice.summary.leaderboard) < 1e-12


@pytest.mark.parametrize("max_batch_cells", [1, 30_000, 10**7])
def test_permutation_importance_agrees_with_scikit_learn(max_batch_cells, monkeypatch):
    monkeypatch.setattr("owc_embed.training.importance._MAX_BATCH_CELLS", max_batch_cells)
    rows = np.random.default_rng(0).normal(size=(4000, 3))
    targets = rows @ [2, 0, -1]
    model = LinearRegression().fit(rows, targets)
    expected = permutation_importance(model, rows, targets, scoring="neg_mean_squared_error", random_state=0)
    actual = compute_permutation_importance(model.predict, rows, lambda outputs: np.mean((outputs - targets) ** 2), 0)
    assert actual == pytest.approx(expected.importances_mean, rel=0.05, abs=1e-9)
