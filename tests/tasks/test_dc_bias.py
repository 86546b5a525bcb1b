import numpy as np
import pytest

import owc_embed
from owc_embed import OwcError
from owc_embed.ofdm import qam, theory
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.demapper import Demapper
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.tasks.dc_bias.labels import BerEvaluator
from owc_embed.tasks.dc_bias.methods import compute_conformal_margin
from tests.links import create_config


@pytest.mark.parametrize(("order", "mean", "deviation"), [(4, 1.220, 0.006), (64, 2.265, 0.023)])
def test_labels_match_the_reference_values(order, mean, deviation):
    table = owc_embed.simulate("dc-bias", rows=12, fft=1024, qam=order, symbols=100, jobs=1)
    assert table["Bias"].mean() == pytest.approx(mean, abs=deviation)


@pytest.mark.parametrize("settings", [{"qam": 16}, {"qam": 32, "pilots": "4-100/8", "gains": {"1-60": 2}}])
def test_counted_errors_at_the_label_meet_the_target(settings):
    config = create_config(fft=256, **settings)
    generator = np.random.default_rng(0)
    setting = BiasSetting.from_waveform(config, config.qam[0], 300, 3, 0.01)
    transmitter = FloatTransmitter(config)
    payload = generator.bytes(300 * transmitter.payload_bytes)
    signal = transmitter.modulate_points(points := transmitter.map_payload(payload))
    clipped = np.maximum(signal, -BerEvaluator(config, setting).create_block(points).find_minimum_bias(signal))

    carriers = list(config.data_carriers)
    sent = qam.get_point_table()[points]
    received = np.fft.rfft(clipped, norm="forward")[:, carriers] / config.amplitudes[carriers]
    noise = generator.normal(0, np.sqrt(theory.from_db(-setting.snr_db) / 2), (*sent.shape, 2)) @ [1, 1j]
    decoded = Demapper(config).demap_payload((received + noise) / (np.vdot(sent, received) / np.vdot(sent, sent)).real)
    bit_errors = np.unpackbits(np.frombuffer(decoded, np.uint8) ^ np.frombuffer(payload, np.uint8))
    assert bit_errors.mean() == pytest.approx(0.01, rel=0.08)


def test_table_is_balanced_and_independent_of_worker_count():
    options = {"rows": 50, "fft": "64,128", "qam": [4, 16], "symbols": 2, "ber": "1e-3,1e-4", "seed": 5}
    table = owc_embed.simulate("dc-bias", jobs=1, **options)
    assert sorted(table["Setting"].value_counts()) == [6] * 6 + [7] * 2
    assert table.equals(owc_embed.simulate("dc-bias", jobs=2, **options))
    assert not table.equals(owc_embed.simulate("dc-bias", jobs=1, **options | {"seed": 6}))


def test_the_margin_is_the_conformal_order_statistic():
    assert compute_conformal_margin(np.arange(1.0, 200), 0.01) == 198
    assert compute_conformal_margin(np.arange(1.0, 100), 0.01) == 99
    with pytest.raises(OwcError, match="needs 99 blocks"):
        compute_conformal_margin(np.arange(98.0), 0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"qam": 16, "snr_db": 10}, "16-QAM needs 16.54 dB"),
        ({"fft": 100}, "power of two"),
        ({"symbols": "ten"}, "`symbols` must be"),
        ({"symbols": 1000}, "at most 512 symbols"),
        ({"ber": 0.3}, "`ber` must be"),
        ({"rows": 0}, "`rows` must be an integer"),
        ({"out": "table.owc"}, "end in .csv"),
        ({"link": {"fft": 64, "qam": 1024, "dac_bits": 8}}, "DAC quantisation noise"),
        ({"link": {"fft": 64, "qam": 4}, "fft": 64}, "cannot be combined with `link`"),
    ],
)
def test_invalid_simulation_options_are_rejected(options, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.simulate("dc-bias", jobs=1, **options)
