import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import owc_embed
from owc_embed.common.errors import OwcError, VerificationError

LINK = Path(__file__).parents[1] / "ofdm" / "link.toml"
PAYLOAD = bytes(range(252))


@pytest.mark.parametrize("kind", ["c", "integer"])
def test_a_stored_link_keeps_its_waveform(kind):
    codes = owc_embed.transmitter(LINK, kind).frame(PAYLOAD)
    assert hashlib.sha256(codes.astype("<u2").tobytes()).hexdigest()[:32] == "a190e1a3be5abd99d128d0cbe111f0e5"


def test_the_three_kinds_share_one_interface():
    def use(kind):
        tx = owc_embed.transmitter(LINK, kind)
        parts = [tx.symbols(PAYLOAD), tx.symbols(b""), tx.preamble()]
        tx.bias = 1.0
        tx.qam = 4
        parts += [
            tx.symbols(list(PAYLOAD)),
            tx.frame(np.arange(56, dtype=np.uint8)[::2]),
            tx.symbols(memoryview(PAYLOAD)),
        ]
        clipped = tx.clipped
        tx.reset()
        np.testing.assert_array_equal(tx.symbols(PAYLOAD), parts[0])
        return np.concatenate(parts, axis=None), clipped

    c, integer, exact = map(use, ("c", "integer", "float"))
    np.testing.assert_equal(c, integer)
    np.testing.assert_allclose(c[0], exact[0], atol=2)
    assert c[1] == pytest.approx(exact[1], abs=5)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda tx: tx.symbols(bytes(50)), "takes 42 bytes, so a payload of 50 needs 34 more"),
        (lambda tx: tx.symbols([256] * 42), r"integers in \[0, 255\]"),
        (lambda tx: tx.symbols("text"), "must be bytes"),
        (lambda tx: tx.symbols([[1], [1, 2]]), "must be bytes"),
        (lambda tx: setattr(tx, "bias", 9), r"bias must be a number in \[0, 8\]"),
        (lambda tx: setattr(tx, "qam", 12), "qam must be a power of two from 4 to 1024"),
        (lambda tx: owc_embed.transmitter(LINK, "fixed"), "Choose from c, integer, float"),
    ],
)
def test_invalid_call_is_rejected(misuse, message):
    with pytest.raises(OwcError, match=message):
        misuse(owc_embed.transmitter(LINK, "integer"))


def run_cli(*arguments):
    done = subprocess.run([sys.executable, "-m", "owc_embed", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    assert "host codes" in run_cli("export", LINK, "--target", "c", "--name", "tx", "-o", directory)
    return directory


@pytest.fixture
def copy(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "copy")


def test_exporting_again_gives_the_same_bytes(exported, tmp_path):
    for file in map(Path, owc_embed.export(LINK, tmp_path, "tx")["files"]):
        assert file.read_bytes() == (exported / file.name).read_bytes()


def test_verify_and_bench(exported):
    assert "Verified." in run_cli("verify", exported)
    (result,) = json.loads(run_cli("bench", exported, "--cpu", "rv32imc", "--clock", 48, "--json"))
    core = result["cores"]["rv32imc"]
    assert core["samples_per_second"] == pytest.approx(48e6 * 136 / core["worst_cycles"])


def test_the_worst_symbol_seen_is_slower_than_constant_data(tmp_path):
    link = {"fft": 1024, "qam": 16, "full_scale": 13}
    core = owc_embed.export(link, tmp_path, "tx", cpu="rv32imc")["cores"]["rv32imc"]
    assert core["worst_cycles"] > 1.2 * core["mean_cycles"]  # constant bytes reach 1.17


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("tx.c", "TX_TWIDDLE(23170, 23170)", "TX_TWIDDLE(23170, 23100)", "where the integer model gives"),
        ("tx.c", "state->clipped++", "state->clipped--", "clipped samples"),
        ("tx.c", "state->clipped++", "(*(volatile uint32_t *)0)++", "tx.c crashes on the host"),
        ("tx.h", "TX_PAYLOAD_BYTES 42", "TX_PAYLOAD_BYTES 4200000", "TX_PAYLOAD_BYTES is 4200000, expected 42"),
    ],
)
def test_verify_detects_an_edit(copy, file, old, new, message):
    (copy / file).write_text((copy / file).read_text().replace(old, new))
    with pytest.raises(VerificationError, match=message):
        owc_embed.verify(copy, "rv32imc")


@pytest.mark.parametrize("key", ["bursts", "payload", "codes", "manifest"])
@pytest.mark.parametrize("corrupt", ["missing", "short"])
def test_corrupt_check_file_is_reported(copy, key, corrupt):
    with np.load(copy / "tx.check.npz") as archive:
        arrays = dict(archive)
    original = arrays.pop(key)
    if corrupt == "short":
        arrays[key] = np.array(str(original).replace("sets_qam", "")) if key == "manifest" else original[:-1]
    np.savez(copy / "tx.check.npz", **arrays)
    with pytest.raises(OwcError, match=r"tx\.check\.npz is corrupt"):
        owc_embed.verify(copy)
