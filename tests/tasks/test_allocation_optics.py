import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.tasks.allocation.channel.bia import Supersymbol, compute_bia_rates
from owc_embed.tasks.allocation.channel.optics import compute_channels
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.room_file import load_room
from owc_embed.tasks.allocation.channel.sampling import draw_positions, draw_problems
from owc_embed.tasks.allocation.channel.zero_forcing import compute_zf_rates

ROOM = Room()


@pytest.fixture(scope="module")
def gains():
    return compute_channels(ROOM, draw_positions(ROOM, 300, np.random.default_rng(0)))


def test_bia_rates_match_reference_values_and_log_determinant():
    matrices = compute_channels(ROOM, np.array([[2.5, 2.5], [0.625, 0.625], [0, 0]]))
    rates = compute_bia_rates(ROOM, matrices)
    assert rates.sum(1) == pytest.approx([19.362, 12.456, 5.141], abs=1e-3)
    noise = np.linalg.inv(np.diag([10] * 15 + [1]))
    exact = [20 / 25 * np.log2(np.linalg.det(np.eye(16) + h @ h.T @ noise / 10)) for h in matrices]
    assert rates.sum(1) == pytest.approx(exact) and rates.min() >= 0


def test_channel_rank_depends_on_field_of_view(gains):
    assert np.linalg.matrix_rank(gains[:20]).min() >= 8
    assert np.linalg.matrix_rank(compute_channels(ROOM.model_copy(update={"fov_deg": 180}), np.array([1.0, 2.0]))) == 3


def test_beam_radius_is_derived_from_waist():
    assert load_room({"beam": {"waist_um": 5}}).radius == pytest.approx(0.116, abs=5e-4)


@pytest.mark.parametrize(("points", "users"), [(2, 3), (2, 1), (3, 2), (4, 3), (3, 5)])
def test_the_supersymbol_cancels_interference(points, users):
    generator = np.random.default_rng(0)
    block = Supersymbol.build(points, users)
    vectors = (points - 1) ** (users - 1)
    assert len(block.modes) == (points - 1) ** users + users * vectors
    symbols = generator.random((users, vectors, points))
    matrices = generator.random((users, points, points))
    optical_power = block.transmit(symbols)
    assert optical_power.min() >= 0
    for user, matrix in enumerate(matrices):
        decoded = block.cancel_interference(user, (matrix[block.modes[:, user]] * optical_power).sum(1))
        assert pytest.approx(symbols[user]) == np.linalg.solve(matrix, decoded.T).T


def test_noise_covariance_after_cancellation_matches_rate_model():
    block = Supersymbol.build(3, 4)
    responses = np.array([block.cancel_interference(1, impulse)[0] for impulse in np.eye(len(block.modes))])
    assert responses.T @ responses == pytest.approx(np.diag([4, 4, 1]))
    with pytest.raises(OwcError, match="slots"):
        Supersymbol.build(16, 10)


def test_zero_forcing_rate_decreases_with_bias_and_channel_error(gains):
    def compute_mean_rate(*impairments):
        return compute_zf_rates(ROOM, gains, *impairments).sum((1, 2)).mean()

    assert compute_bia_rates(ROOM, gains).sum((1, 2)).mean() == pytest.approx(151, rel=0.02)
    assert compute_mean_rate() == pytest.approx(1470, rel=0.04)
    assert compute_mean_rate() > compute_mean_rate(3.0) > compute_mean_rate(3.0, 0.1) > compute_mean_rate(3.0, 1.0)


def test_biased_zero_forcing_rate_matches_monte_carlo_clipping(gains):
    generator = np.random.default_rng(1)
    room = gains[0]
    rows = room[np.arange(10), (room**2).sum(-1).argmax(-1)]
    precoder = np.linalg.pinv(rows) / np.linalg.norm(np.linalg.pinv(rows), axis=0)
    symbols = generator.standard_normal((10, 100_000))
    optical_power = np.maximum(precoder @ symbols / np.linalg.norm(precoder, axis=1).max() + 2, 0)
    received = rows @ optical_power * 3 / optical_power.mean(1).max() + generator.standard_normal(symbols.shape)
    fits = np.array([np.corrcoef(pair)[0, 1] ** 2 for pair in zip(received, symbols, strict=True)])
    assert compute_zf_rates(ROOM, gains[:1], 2.0).sum() == pytest.approx(-20 * np.log2(1 - fits).sum(), rel=0.03)


def test_room_file_loads_and_round_trips_through_table_cell(tmp_path):
    text = "[Room]\nwidth = 8\n[access-points]\ncolumns = 3\nrows = 2\n[users]\ncount = 4\nmost = [0.5, 1]\nweight = 3"
    (path := tmp_path / "room.toml").write_text(text)
    room = load_room(path)
    assert room == Room(width=8, columns=3, rows=2, count=4, most=(0.5, 1), weight=(3, 3)) == Room.from_text(room.text)
    assert draw_problems(room, 5, np.random.default_rng(0)).rates.shape == (5, 4, 6)
    assert Room.from_text("kitchen") is None


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"user": {}}, "Did you mean 'users'"),
        ({"users": {"count": 33}}, "users.count must be"),
        ({"users": {"most": [2, 1]}}, "users.most must be"),
        ({"beam": {"radius": 1, "waist_um": 5}}, "Keep one"),
        ({"access_points": {"columns": 9, "rows": 9}}, r"must be in \[2, 64\], got 9 × 9"),
        ({"users": {"count": 32, "least_share": 1}}, "minimum demands of 32 users exceed"),
    ],
)
def test_invalid_room_settings_are_rejected(tables, message):
    with pytest.raises(OwcError, match=message):
        draw_problems(load_room(tables), 1, np.random.default_rng(0))
