from pathlib import Path

import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.config import TransmitterTable
from owc_embed.ofdm.link import load_link

SAMPLE = Path(__file__).with_name("link.toml")
TEXT = SAMPLE.read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({"fft": fft}, "fft must be a power of two from 64 to 4096") for fft in (32, 100, 8192, "64", True, [64])),
        *(({"qam": qam}, "qam must be a power of two from 4 to 1024") for qam in (2, 12, 2048, [], [4, 5], "16-QAM")),
        ({"qam": None}, "qam is missing. It must be a power of two from 4 to 1024"),
        *(({"cyclic_prefix": n}, r"cyclic_prefix must be an integer in \[0, 64") for n in (-1, 65, 0.25)),
        *(({"dac_bits": n}, r"dac_bits must be an integer in \[8, 16") for n in (7, 17, 10**400)),
        *(({"bias": bias}, r"bias must be a number in \[0, 10") for bias in (-0.1, 10.1, np.nan, "3")),
        *(({"full_scale": n}, r"full_scale must be a number in \[1, 64") for n in (0, 65, np.inf)),
        ({"scramble": "yes"}, "scramble must be true or false"),
        ({"count_clipped": 1}, "count_clipped must be true or false"),
        *(({"scrambler_seed": n}, r"scrambler_seed must be an integer in \[1, 4294967295") for n in (0, 2**32)),
        ({"preamble": 65}, r"preamble must be an integer in \[0, 64"),
        *(({"unused": k}, r"unused must be carriers in \[1, 31") for k in (0, 32, "9-3", "1-9/0", "1 2", [[1]], 1.5)),
        ({"pilots": [-1]}, r"pilots must be carriers in \[1, 31"),
        ({"pilots": 3, "unused": "1-4"}, "pilots must avoid unused carriers and gains of 0, but names 3"),
        ({"unused": "2-31"}, "leave 4 bits per symbol; at least 8"),
        ({"unused": "1-31"}, "leave 0 bits per symbol; at least 8"),
        ({"qam": None, "bits": {}}, "leave 0 bits per symbol; at least 8"),
        ({"bits": {"1-31": 2}}, "qam and transmitter.bits both set"),
        ({"qam": None, "bits": {"1-31": 11}}, r"bits must be an integer in \[0, 10"),
        ({"qam": None, "bits": {"1-9": 2, "9": 4}}, "names 9 twice"),
        ({"gains": [1.0] * 32}, "gains must be a list for carriers 1 to 31"),
        ({"gains": np.array(1.0)}, "gains must be a list for carriers 1 to 31"),
        ({"gains": {"4": -3}}, r"gains must be a number in \[0, 1e6"),
        ({"gains": {"4": 1e-4}}, "gains must be 0 or at least 1/1000 of the largest"),
        ({"cyclic_prefx": 4}, "Did you mean 'cyclic_prefix'"),
        ({"QAM": 4}, "qam is given twice"),
    ],
)
def test_invalid_setting_error_names_key_and_range(change, message):
    with pytest.raises(OwcError, match=message):
        load_link({key: value for key, value in ({"fft": 64, "qam": 16} | change).items() if value is not None})


@pytest.mark.parametrize("key", TransmitterTable.model_fields)
def test_none_is_not_a_value(key):
    with pytest.raises(OwcError, match=f"transmitter.{key} must be .*, got None"):
        load_link({"fft": 64, "qam": 16, key: None})


def test_sample_file_parses_to_expected_carriers():
    config = load_link(SAMPLE).transmitter
    assert config.pilots == (8, 24, 40, 56)
    assert config.data_carriers == tuple(k for k in range(3, 63) if k % 16 != 8)
    assert (config.gains[2], config.gains[32], config.gains[33], config.count_payload_bytes(64)) == (0, 1 / 1.5, 1, 42)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("[transmitter]", "[Transmitter]").replace("fft", "FFT").replace("dac_bits", "DAC-bits"),
        TEXT.replace("[transmitter]", ""),
        TEXT.replace("[transmitter]", "") + "[channel]\n",
        TEXT.replace('["1-2", 63]', '"1 – 2, 63"').replace("128", "128.0").replace("8.0", "8"),
    ],
    ids=["windows", "letter case", "no heading", "only a later heading", "ranges and numbers"],
)
def test_formatting_variants_parse_equally(tmp_path, text):
    (tmp_path / "link.toml").write_bytes(text.encode())
    assert load_link(tmp_path / "link.toml").transmitter == load_link(SAMPLE).transmitter


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (b"fft = 10 24", "not valid TOML.*line 1"),
        (b"", r"\[transmitter\] is missing"),
        (b"transmitter = 4", "must be a table"),
        (b"qam = 16", "fft is missing"),
        (b"fft = 64\n[transmitter]\nqam = 16", r"fft belongs under \[transmitter\]"),
    ],
    ids=range(6),
)
def test_malformed_file_error_names_path(tmp_path, content, message):
    (tmp_path / "link.toml").write_bytes(content)
    with pytest.raises(OwcError, match=f"link.toml.*{message}"):
        load_link(tmp_path / "link.toml")
