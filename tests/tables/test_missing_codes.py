import numpy as np
import pandas as pd
import pytest

from owc_embed.tables.missing_codes import detect_missing_codes
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions
from owc_embed.training.dataset import prepare_dataset
from tests.support import data_file

GENERATOR = np.random.default_rng(0)
UNIFORM = GENERATOR.random(300)
LOSS = 25 + 40 * UNIFORM


@pytest.mark.parametrize(
    ("data", "codes", "repeats"),
    [
        *((LOSS, [code], repeats) for code in (-9999, -9900, 9999, -999.9, -999.25, 999, -99) for repeats in (1, 30)),
        (LOSS, [-9999], 900),
        (LOSS, [float(np.float32(-999.9))], 2),
        (LOSS, [9.91e37], 1),
        (LOSS, [-32768], 5),
        (LOSS, [65535], 5),
        (LOSS, [-500], 5),
        (LOSS, [-9999, -8888, 9999], 4),
        (np.r_[LOSS, 4321], [-9999], 4),
        (1200 * UNIFORM - 2, [-999], 3),
        (np.round(360 * UNIFORM), [999], 3),
        (np.round(3 * UNIFORM), [-9999], 3),
        (10 ** (-16 + 3 * UNIFORM), [-1], 3),
    ],
)
def test_evident_codes_are_detected(data, codes, repeats):
    values = np.r_[data, np.repeat(codes, repeats), np.nan]
    assert detect_missing_codes(values) == tuple(codes)
    assert detect_missing_codes(values, not_missing=codes) == ()


@pytest.mark.parametrize(
    ("data", "value", "repeats"),
    [
        pytest.param(1200 * UNIFORM, 999, 20, id="inside the range"),
        pytest.param(900 * UNIFORM, 999, 1, id="maximum"),
        pytest.param(1010 + 5 * UNIFORM, 999, 3, id="low pressure"),
        pytest.param(1010 + 5 * UNIFORM, 0, 100, id="zero inflation"),
        pytest.param(np.round(100 + 50 * UNIFORM), 4095, 30, id="saturated ADC"),
        pytest.param(np.round(900 * UNIFORM), 65535, 30, id="saturated 16-bit ADC"),
        pytest.param(np.round(6000 * UNIFORM), 9999, 200, id="visibility cap"),
        pytest.param(np.round(3000 * UNIFORM), 9999, 900, id="visibility cap in most rows"),
        pytest.param(-80 + 30 * UNIFORM, -99, 30, id="RSSI floor"),
        pytest.param(1e-4 * UNIFORM, 0.5, 30, id="BER of a lost link"),
        pytest.param(1e-4 * UNIFORM, 1, 30, id="packet loss"),
        pytest.param(np.tile([1e3, 1e4], 50), 1e7, 50, id="experiment levels"),
        pytest.param(np.zeros(50), 99, 50, id="two states"),
        pytest.param(np.ones(50), -1, 50, id="signs"),
        pytest.param(LOSS, 5123.4, 1, id="one outlier"),
    ],
)
def test_legitimate_values_stay_data(data, value, repeats):
    assert detect_missing_codes(np.r_[data, np.repeat(value, repeats)]) == ()


def test_image_columns_share_one_code_detection():
    pixels = pd.DataFrame(GENERATOR.integers(0, 256, (60, 4))).assign(edge=[0] * 57 + [99] * 3, y=LOSS[:60])
    pixels.iloc[5, 1] = -9999
    rows = prepare_dataset(open_table(pixels), "y", keep_constant=True).rows
    assert np.argwhere(np.isnan(rows)).tolist() == [[5, 1]]


@pytest.mark.parametrize("code", ["-999.9", "-999,9", -999.9])
def test_declared_code_matches_float32_cells(code):
    table = open_table(pd.DataFrame({"a": np.float32([1, -999.9])}), ReadOptions(missing=[code]))
    np.testing.assert_array_equal(table.read_numbers(0), [1, np.nan])


@pytest.mark.parametrize(
    "name",
    [
        "vehicular/rawPLdataset.csv",
        "vehicular/cfr.csv",
        "maritime/usna_cn2_sm.csv",
        "maritime/hourly.csv",
        "maritime/Tbl_WX.xlsx",
        "dc-bias/dco_ofdm_lifi_dataset.csv",
    ],
)
def test_published_tables_have_no_codes(name):
    table = open_table(data_file(name))
    numeric = [column for column in range(len(table.names)) if table.has_numbers(column)]
    assert {table.names[i]: codes for i in numeric if (codes := detect_missing_codes(table.read_numbers(i)))} == {}
