import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor

from owc_embed.estimators.perceptron import QuickClassifier, QuickRegressor

ROWS = np.random.default_rng(0).standard_normal((1500, 3))  # more than one block
NOISY = ROWS @ [1, -2, 0.5] + np.random.default_rng(1).standard_normal(len(ROWS))


@pytest.mark.parametrize(
    ("ours", "theirs", "predictions"),
    [
        (QuickRegressor, MLPRegressor, NOISY),
        (QuickClassifier, MLPClassifier, NOISY > 0),
        (QuickClassifier, MLPClassifier, np.digitize(NOISY, [-1, 1])),
    ],
)
def test_lbfgs_matches_scikit_learn_on_a_convex_problem(ours, theirs, predictions):
    settings = {"hidden_layer_sizes": (), "solver": "lbfgs", "alpha": 200, "tol": 1e-6, "random_state": 0}
    found, expected = (kind(**settings).fit(ROWS, predictions) for kind in (ours, theirs))
    assert found.coefs_[0] == pytest.approx(expected.coefs_[0], abs=2e-3)


def test_lbfgs_learns_a_product():
    product = ROWS[:, 0] * ROWS[:, 1]
    network = QuickRegressor(hidden_layer_sizes=(16, 8), solver="lbfgs", random_state=0).fit(ROWS, product)
    assert network.score(ROWS, product) > 0.99
