import numpy as np
import pandas as pd
import pytest

from owc_embed import OwcError, Receiver
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.tasks.link.impulse_response import read_impulse_response
from tests.support import data_file

ROOMS = "scenario,link,bin,h\nhome,D1,1,0.5\nhome,D1,2,0.25\nhome,D2,1,1\nward,D1,1,1\n"


@pytest.fixture
def read_response(tmp_path):
    def run(text, **row_filter):
        (tmp_path / "h.csv").write_text(text, newline="")
        return [values.tolist() for values in read_impulse_response(tmp_path / "h.csv", row_filter)]

    return run


def test_table_formatting_variants_are_read(read_response):
    assert read_response(ROOMS, scenario=" Home", link="d1") == [[1, 2], [0.5, 0.25]]
    assert read_response("Measured on Monday\r\nH;Bin\r\n0,25;7\r\n0,5;1\r\n") == [[1, 7], [0.5, 0.25]]
    assert read_response("h\n0.5\n0.25\n") == [[0, 1], [0.5, 0.25]]


@pytest.mark.parametrize(
    ("text", "row_filter", "message"),
    [
        (ROOMS, {}, "channel.scenario is missing. For h.csv it must be one of 'home', 'ward'"),
        (ROOMS, {"scenario": "home", "link": "D3"}, "channel.link is 'D3'. For h.csv it must be one of 'D1', 'D2'"),
        (ROOMS.replace("home,D1,2", ",D1,2"), {"scenario": "home"}, "line 3 of h.csv, column 'scenario' is empty"),
        ("bin,h\n1,1\n", {"link": "D1"}, "no column 'link'"),
        ("time,h\n1e-9,1\n", {}, "no column 'bin'"),
        ("bin,h\n1,1\n2,\n", {}, "requires a finite number on line 3"),
        ("bin,h\n1,1\n2,1\n1,3\n", {}, "Bin 1 is repeated on line 4"),
    ],
)
def test_invalid_input_is_rejected(read_response, text, row_filter, message):
    with pytest.raises(OwcError, match=message):
        read_response(text, **row_filter)


def test_frame_decodes_through_every_indoor_channel():
    path = data_file("indoor-channels/impulse_responses.csv")
    config = TransmitterConfig.from_settings({"fft": 512, "qam": 64, "cyclic_prefix": 32, "bias": 5})
    payload = np.random.default_rng(0).bytes(10 * config.count_payload_bytes(64))
    frame = IntegerTransmitter(config).frame(payload)
    rooms = pd.read_csv(path).groupby(["scenario", "link"])
    assert len(rooms) == 45
    for (scenario, link), rows in rooms:
        settings = {"sample_rate": 2e8, "impulse_response": str(path), "scenario": scenario, "link": link}
        channel = Channel.from_settings(settings, lambda _, row_filter: read_impulse_response(path, row_filter))
        published = np.abs(np.exp(-2j * np.pi * rows["bin"].to_numpy() * 1e-9 * 5e6) @ rows["h"]) / rows["h"].sum()
        assert np.abs(channel.compute_frequency_response(40)[1]) == pytest.approx(published, abs=0.005)
        assert Receiver(config).decode(channel.propagate(frame, config), 10) == payload, (scenario, link)
