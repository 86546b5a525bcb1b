import numpy as np
import pandas as pd
import pytest

from owc_embed.tables.reading import open_table
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.leaks import Leak, detect_leaks
from tests.support import data_file

RNG = np.random.default_rng(0)
A, B, C, NOISE = RNG.uniform(1, 3, (4, 300))
Y = np.sin(2 * A) + B**2 + NOISE
GRADE = np.digitize(Y, np.quantile(Y, [0.3, 0.7]))


def find_leaks(y, may_drop=True, **columns):
    table = pd.DataFrame({"a": A, "b": B, "c": C, **columns, "y": y})
    return detect_leaks(prepare_dataset(open_table(table), "y"), may_drop)[1]


@pytest.mark.parametrize("echo", [np.exp(Y), -(Y**3), Y.round(1), 1e-15 / Y, np.where(A < 1.1, np.nan, 2 * Y)])
def test_monotone_function_of_the_target_is_left_out(echo):
    assert find_leaks(Y, echo=echo) == [Leak("y", ("echo",), "monotone", ("echo",))]
    assert find_leaks(Y, False, echo=echo) == [Leak("y", ("echo",), "monotone")]


@pytest.mark.parametrize("names", [[7, 2, 5], ["x", "z", "w"]])
@pytest.mark.parametrize("y", [GRADE, np.array(["low", "mid", "top"])[GRADE]])
def test_relabelling_is_left_out(names, y):
    assert find_leaks(y, code=np.array(names)[GRADE]) == [Leak("y", ("code",), "relabelled", ("code",))]


def test_only_the_dominant_member_of_a_linear_relation_is_dropped():
    power = RNG.uniform(0, 1, len(Y))
    leaks = find_leaks(Y, power=power, rss=(power - Y).round(3))
    assert leaks == [Leak("y", ("power", "rss"), "linear", ("rss",))]


def test_near_leaks_are_reported_and_kept():
    assert find_leaks(Y, echo=Y + RNG.normal(0, 0.05, len(Y))) == [Leak("y", ("echo",), "near")]
    assert find_leaks(np.array(["low", "mid", "top"])[GRADE], level=Y) == [Leak("y", ("level",), "near")]


@pytest.mark.parametrize("y", [2 * A + B, 100 * A + B, np.log(A), 3 * A])
@pytest.mark.parametrize("more", [{}, {"twin": A / 1000}, {"product": A * A}])
def test_inputs_of_an_exact_formula_are_kept(y, more):
    leaks = find_leaks(y, **more)
    assert leaks and not any(leak.left_out for leak in leaks)


def test_leak_is_dropped_without_the_inputs_of_an_exact_formula():
    y = 2 * A + B
    assert find_leaks(y, echo=np.exp(y)) == [
        Leak("y", ("echo",), "monotone", ("echo",)),
        Leak("y", ("a", "b"), "linear"),
    ]


def test_table_without_leaks_reports_none():
    assert (
        find_leaks(Y)
        == find_leaks(np.where(np.arange(len(Y)) < 150, "first", "last"), flag=RNG.integers(2, size=300))
        == []
    )


def test_leaks_in_the_published_tables():
    road = prepare_dataset(open_table(data_file("vehicular/rawPLdataset.csv")), "Path Loss")
    assert detect_leaks(road, True)[1] == [Leak("Path Loss", ("RSS", "Transmit Power Ref"), "linear", ("RSS",))]
    assert (
        detect_leaks(prepare_dataset(open_table(data_file("dc-bias/dco_ofdm_lifi_dataset.csv")), "bias"), True)[1] == []
    )


def corrupt_column(values, gap_fraction, outlier_fraction, outlier_scale, seed):
    generator = np.random.default_rng(seed)
    outliers = values.mean() + outlier_scale * values.std() * generator.uniform(-1, 2, len(values))
    values = np.where(generator.random(len(values)) < outlier_fraction, outliers, values)
    return np.where(generator.random(len(values)) < gap_fraction, np.nan, values)


CORRUPTIONS = [(0.15, 0, 0), (0.7, 0, 0), (0, 0.01, 1000), (0, 0.08, 2), (0, 0.08, 30), (0.3, 0.05, 10)]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("corrupted", ["rss", "y"])
@pytest.mark.parametrize("kind", ["monotone", "linear"])
def test_leak_is_found_despite_gaps_and_outliers(kind, corrupted, corruption):
    power = np.random.default_rng(1).uniform(0, 1, len(Y))
    columns = {"y": Y, "power": power, "rss": np.exp(-Y / 3) if kind == "monotone" else (power - Y).round(3)}
    columns[corrupted] = corrupt_column(columns[corrupted], *corruption, seed=2)
    leaks = find_leaks(**columns, sparse=corrupt_column(C**3 + A, 0.9, 0, 0, seed=3))
    assert [(leak.kind, leak.left_out) for leak in leaks] == [(kind, ("rss",))]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_true_input_with_gaps_and_outliers_is_kept(corruption):
    leaks = find_leaks(100 * A + B, a=corrupt_column(A, *corruption, seed=2), product=A * B)
    assert leaks and not any(leak.left_out for leak in leaks)
