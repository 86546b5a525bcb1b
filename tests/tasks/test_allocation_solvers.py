import numpy as np
import pytest

from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from owc_embed.tasks.allocation.methods import cnn, compact
from owc_embed.tasks.allocation.methods.allocator import DEFAULT_TUNING, Allocator, propose_shares
from owc_embed.tasks.allocation.methods.repair import repair_shares
from owc_embed.tasks.allocation.methods.solvers import solve_optimum
from owc_embed.tasks.allocation.training.autodiff import compute_gradients
from owc_embed.tasks.allocation.training.fitting import SolvedProblems
from tests.support import need_module


@pytest.fixture(scope="module")
def rooms():
    problems = draw_problems(Room(), 300, np.random.default_rng(0))
    return SolvedProblems(problems, solve_optimum(problems, 300))


def test_optimum_and_baseline_rules_match_reference_values(rooms):
    assert rooms.problems.compute_utility(rooms.optimal_shares).mean() == pytest.approx(64.1, abs=1)
    assert rooms.problems.compute_sum_rate(rooms.optimal_shares).mean() == pytest.approx(38.9, abs=0.7)
    for method, utility, sum_rate in (("uniform", 0.523, 0.282), ("dual", 0.953, 0.970)):
        score = rooms.score_shares(Allocator(method, 16, 10).allocate(rooms.problems)[0])
        assert (score.utility, score.sum_rate) == pytest.approx((utility, sum_rate), abs=0.006)


@pytest.mark.parametrize("room", [Room(), Room(count=1), Room(count=20, most=(0.4, 1.2)), Room(columns=2, count=4)])
def test_dual_decomposition_matches_cvxpy(room):
    cp = need_module("cvxpy")
    problems = draw_problems(room, 5, np.random.default_rng(1))
    optimal_shares = solve_optimum(problems)
    assert problems.compute_violation(optimal_shares).max() < 1e-8
    for index, utility in enumerate(problems.compute_utility(optimal_shares)):
        e = cp.Variable(optimal_shares.shape[1:], nonneg=True)
        bounds = [
            e.sum(0) <= problems.capacities[index],
            e.sum(1) >= problems.min_demands[index],
            e.sum(1) <= problems.max_demands[index],
        ]
        objective = cp.Maximize(cp.sum(cp.log1p(cp.multiply(problems.gains[index], e))))
        assert utility == pytest.approx(cp.Problem(objective, bounds).solve(cp.CLARABEL), rel=1e-4)


def test_repair_preserves_feasible_shares(rooms):
    assert np.abs(repair_shares(rooms.problems, rooms.optimal_shares) - rooms.optimal_shares).max() < 1e-7


@pytest.mark.parametrize(("method", "network"), [("compact", compact), ("cnn", cnn)])
def test_gradients_match_finite_differences(rooms, method, network):
    generator = np.random.default_rng(0)
    problems = rooms.problems[:4]
    weights = network.initialize_weights(generator) | {"tuning": np.array(DEFAULT_TUNING)}

    def compute_loss(w):
        return problems.compute_utility(repair_shares(problems, propose_shares(method, w, w["tuning"], problems, 2)))

    for name, gradient in compute_gradients(compute_loss, weights)[1].items():
        perturbation = 1e-7 * generator.standard_normal(gradient.shape)
        above, below = (compute_loss(weights | {name: weights[name] + sign * perturbation}).mean() for sign in (1, -1))
        assert (gradient * perturbation).sum() == pytest.approx((above - below) / 2, rel=1e-3, abs=1e-13), name
