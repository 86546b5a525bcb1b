"""Tests the DC-bias task from simulated blocks to an adaptive transmitter."""

from pathlib import Path

import numpy as np
import pytest

import owc_embed
from owc_embed import OwcError, VerificationError
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.tasks.dc_bias.labels import BerEvaluator
from tests.links import create_config

LINK = {"fft": 128, "qam": [16, 64]}


@pytest.fixture(scope="module")
def table():
    return owc_embed.simulate("dc-bias", rows=1200, **LINK, symbols=2, jobs=1)


@pytest.fixture(scope="module")
def model_directory(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bias")
    for model in ("linear", "forest"):
        owc_embed.train(table, out=directory / f"{model}.owc", task="dc-bias", model=model, miss_rate=0.1, report=False)
    return directory


@pytest.mark.parametrize(("source", "excess"), [("linear.owc", 0.08), ("forest.owc", 0.2), ("energy", 0.1)])
def test_c_transmitter_meets_miss_rate_with_bounded_excess_bias(model_directory, source, excess):
    link = LINK | {
        "bias": source if source == "energy" else str(model_directory / source),
        "block_symbols": 2,
        "miss_rate": 0.1,
    }
    transmitter = owc_embed.transmitter(link)
    config = create_config(**LINK)
    reference = FloatTransmitter(config)
    evaluator = BerEvaluator(config, BiasSetting.from_waveform(config, 64, 2, 3, 1e-3))
    transmitter.qam = reference.qam = 64
    missed = []
    excess_biases = []
    generator = np.random.default_rng(1)
    for _ in range(300):
        payload = generator.bytes(2 * reference.payload_bytes)
        block = evaluator.create_block(points := reference.map_payload(payload))
        missed.append(block.compute_ber(transmitter.symbols(payload)[:, config.cyclic_prefix :] * 10 / 4096) > 1e-3)
        excess_biases.append(transmitter.bias - block.find_minimum_bias(reference.modulate_points(points)))
    assert 0.03 < np.mean(missed) < 0.17
    assert 0 < np.mean(excess_biases) < excess


@pytest.mark.parametrize("model", ["linear", "forest"])
def test_predict_matches_transmitter_biases(model_directory, table, model):
    path = model_directory / f"{model}.owc"
    rule = owc_embed.transmitter(LINK | {"bias": str(path)}, "float").config.bias_rule
    rows = table[table["M"] == 64]
    in_transmitter = rule.predictors[64]({name: rows[name].to_numpy() for name in rows})
    predicted = np.minimum(owc_embed.predict(path, rows)["Bias"], -rows["Min"])
    assert np.median(np.abs(predicted - in_transmitter)) < 1e-5
    with pytest.raises(OwcError, match="is an unknown category"):
        owc_embed.predict(path, rows.assign(Setting="N=256 M=4 S=2 margin=3dB ber=0.001"))


def test_link_file_resolves_relative_model_path_and_receiver_decodes(model_directory):
    (link := model_directory / "link.toml").write_text('[transmitter]\nfft = 128\nqam = 16\nbias = "linear.owc"\n')
    transmitter = owc_embed.transmitter(link, "integer")
    payload = np.random.default_rng(0).bytes(9 * transmitter.payload_bytes)
    assert owc_embed.Receiver(link).decode(transmitter.frame(payload)) == payload
    assert owc_embed.export(link, model_directory / "out", "tx")["adaptive"]["block_symbols"] == 2
    code = (source := model_directory / "out/tx.c").read_text()
    assert "float " not in code and "double " not in code
    source.write_text(code.replace("= predictor->intercept;", "= predictor->intercept + 9999999;"))
    with pytest.raises(VerificationError, match="integer model gives"):
        owc_embed.verify(model_directory / "out")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fft": 256}, "another configuration. The link needs N=256 M=16"),
        ({"qam": [16, 4]}, "needs N=128 M=4 "),
        ({"block_symbols": 3}, "S=3"),
        ({"target_ber": 1e-4}, "ber=0.0001"),
        ({"snr_margin_db": 2}, "margin=2dB"),
        ({"pilots": 3}, "carriers="),
        ({"dac_bits": 8}, "step="),
        ({"miss_rate": 0.01}, "miss rate of 0.1"),
        ({"full_scale": 6}, "full_scale must be at least"),
        ({"bias": "absent.owc"}, "Cannot read"),
        ({"bias": str(Path(__file__).parents[1] / "ir/version_1.owc")}, "not a bias model"),
        ({"bias": "3.0"}, "without quotes"),
        ({"bias": 3, "block_symbols": 2}, "requires an adaptive bias"),
    ],
)
def test_mismatched_link_configuration_is_rejected(model_directory, change, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.transmitter(LINK | {"bias": str(model_directory / "linear.owc")} | change, "integer")


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda table: table[::8], {}, "needs 127 blocks of each setting"),
        (lambda table: table.assign(Setting="mine"), {}, "not a setting"),
        (lambda table: table.assign(Min=np.nan), {}, "missing or out of range"),
        (lambda table: table, {"miss_rate": 5}, "`miss_rate` must be a number"),
        (lambda table: table, {"model": "mlp"}, "one of linear, forest"),
        (lambda table: table, {"hidden": 8}, "`hidden` does not apply"),
    ],
)
def test_invalid_training_tables_and_options_are_rejected(table, edit, options, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.train(edit(table), task="dc-bias", **options)


def test_version_1_model_predicts_the_same_bias():
    """The file holds weights for features that the code defines. Never regenerate it."""
    link = {"fft": 128, "qam": 16, "bias": str(Path(__file__).with_name("version_1_bias.owc"))}
    transmitter = owc_embed.transmitter(link, "float")
    transmitter.symbols(bytes(range(2 * transmitter.payload_bytes)))
    assert transmitter.bias == pytest.approx(1.6846, abs=1e-4)
