import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from owc_embed import RBFClassifier, RBFRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [RBFRegressor, RBFClassifier])
def test_it_follows_the_conventions_of_scikit_learn(estimator):
    results = check_estimator(estimator(), on_fail=None)
    assert len(results) > 40
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


def test_it_learns_a_curved_surface_and_a_ring():
    seen, test_rows = np.random.default_rng(0).uniform(-2, 2, (2, 500, 2))

    def compute_ripple(x):
        return np.cos(2 * np.hypot(*x.T))

    regressor = RBFRegressor(40, random_state=0).fit(seen, compute_ripple(seen))
    assert regressor.centres_.shape == (40, 2)
    assert regressor.score(test_rows, compute_ripple(test_rows)) > 0.99
    assert (
        RBFClassifier(40, random_state=0)
        .fit(seen, compute_ripple(seen) > 0)
        .score(test_rows, compute_ripple(test_rows) > 0)
        > 0.93
    )


def test_repeated_rows_share_a_centre():
    x = np.tile([[0.0], [1.0], [3.0]], (10, 1))
    model = RBFRegressor(width=0.5).fit(x, x[:, 0] ** 2)
    assert model.centres_.tolist() == [[0], [1], [3]]
    np.testing.assert_allclose(model.predict(x), x[:, 0] ** 2, atol=0.01)
