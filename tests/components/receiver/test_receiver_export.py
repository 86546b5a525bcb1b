import subprocess

import numpy as np
import pytest

import owc_embed
from owc_embed import OwcError
from owc_embed.common.errors import VerificationError
from tests.support import need_tool

LINK = '[transmitter]\nfft = 128\nqam = 16\n[packet]\nfec = "none"\nmax_bytes = 200\n'


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("receiver")
    (directory / "lamp.toml").write_text(LINK)
    result = owc_embed.export(directory / "lamp.toml", directory / "out", component="receiver")
    return directory / "out", result


def run_self_test(directory, tmp_path):
    sources = [directory / "lamp_rx.c", directory / "lamp_rx_self_test.c"]
    subprocess.run([need_tool("gcc"), "-DLAMP_RX_SELF_TEST_MAIN", *sources, "-o", tmp_path / "test"], check=True)
    return subprocess.run([tmp_path / "test"], check=False).returncode


def test_export_has_its_own_default_name_and_passes_its_self_test(exported, tmp_path):
    directory, result = exported
    assert (result["name"], result["kind"]) == ("lamp_rx", "receiver")
    assert result["cores"]["cortex-m4"]["checked"] == result["host"]["packets"] > 10
    assert run_self_test(directory, tmp_path) == 0


def test_bench_derives_the_sample_rate_from_the_worst_symbol(exported):
    (result,) = owc_embed.bench(exported[0], "cortex-m4", clock=50)
    cost = result["cores"]["cortex-m4"]
    assert cost["mean_cycles"] < cost["worst_cycles"]
    assert cost["samples_per_second"] == pytest.approx(50e6 * 136 / cost["worst_cycles"])


def test_edited_c_fails_verify_and_the_self_test(exported, tmp_path):
    copy = exported[0].copy(tmp_path / "out")
    source = copy / "lamp_rx.c"
    source.write_text(source.read_text().replace("ASR(771 *", "ASR(790 *"))
    with pytest.raises(VerificationError, match="test packet 0 has snr_db"):
        owc_embed.verify(copy)
    assert run_self_test(copy, tmp_path) != 0


def test_corrupt_vectors_are_rejected(exported, tmp_path):
    copy = exported[0].copy(tmp_path / "out")
    with np.load(copy / "lamp_rx.check.npz") as stored:
        arrays = dict(stored)
    np.savez(copy / "lamp_rx.check.npz", **arrays | {"records": arrays["records"][:3]})
    with pytest.raises(OwcError, match="corrupt"):
        owc_embed.verify(copy)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({"fft": 64, "qam": 4}, {}, r"no \[packet\] table"),
        ({"fft": 64, "qam": 4, "packet": {}}, {"target": "verilog"}, "does not apply to a receiver"),
        ({"room": {}}, {}, "applies only to a link"),
        ({"fft": 64, "qam": 4}, {"component": "reciever"}, "receiver"),
    ],
)
def test_invalid_requests_are_named(source, options, message, tmp_path):
    with pytest.raises(OwcError, match=message):
        owc_embed.export(source, tmp_path, **{"component": "receiver"} | options)
