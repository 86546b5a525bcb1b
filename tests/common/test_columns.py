import pytest

from owc_embed.common.columns import find_column, find_columns
from owc_embed.common.errors import OwcError

NAMES = ["n", "N", "Receiver  Angle ", "Distance, m", "Température"]


@pytest.mark.parametrize(
    ("typed", "position"), [("n", 0), ("N", 1), ("receiver angle", 2), ("TEMPE\u0301RATURE", 4), (" distance, M", 3)]
)
def test_exact_names_win_and_loose_ones_match(typed, position):
    assert find_column(typed, NAMES) == position


@pytest.mark.parametrize(
    ("typed", "message"),
    [(" n", "ambiguous.*column 1.*column 2"), ("Reciever Angle", "Did you mean 'Receiver"), ("xyz", "Its columns are")],
)
def test_errors_help(typed, message):
    with pytest.raises(OwcError, match=message):
        find_column(typed, NAMES)


def test_lists_split_at_commas_that_are_not_part_of_a_name():
    assert find_columns(["N,Distance, m, receiver angle,", "n", "N"], NAMES) == [1, 3, 2, 0]
