"""Any number of workers gives the same files, and no failure leaves a partial file."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import owc_embed
from owc_embed import OwcError
from owc_embed.common.files import write_files
from owc_embed.common.parallel import map_parallel, use_workers
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss
from tests.support import need_module

BLOCKS = {"rows": 240, "fft": "64,128,256", "symbols": "1,4,9,30"}
LINK = {"transmitter": {"fft": 64, "qam": 16}, "simulation": {"frame_symbols": 50}}
COMMAND = [sys.executable, "-m", "owc_embed", "simulate", "dc-bias", "-o", "table.csv"]


def run_commands(directory, **worker_options):
    sweep = owc_embed.simulate(LINK, bits=30_000, snr_db="12,16", bias="2", **worker_options)
    owc_embed.train(
        simulate_path_loss(80),
        "Path Loss",
        "Distance",
        directory / "m.owc",
        zoo="linear,ridge",
        report=False,
        **worker_options,
    )
    return sweep, (directory / "m.owc").read_bytes()


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with need_module("distributed").LocalCluster(**options, silence_logs=50) as cluster:
        yield cluster


def test_one_process_two_and_a_cluster_agree(cluster, tmp_path, monkeypatch):
    expected = run_commands(tmp_path, jobs=1)
    monkeypatch.setattr("owc_embed.ofdm.simulation.bit_errors._SAMPLES_PER_BATCH", 1)
    assert expected == run_commands(tmp_path, jobs=2) == run_commands(tmp_path, scheduler=cluster.scheduler_address)


def test_a_killed_cluster_worker_changes_no_result(cluster):
    victim = next(iter(cluster.workers.values())).pid
    killed_at = []

    def kill_once(title, done, total):
        if done == 3:
            os.kill(victim, signal.SIGKILL)
            killed_at.append(done / total)

    table = owc_embed.simulate("dc-bias", **BLOCKS, scheduler=cluster.scheduler_address, progress=kill_once)
    assert killed_at == [0.05] and table.equals(owc_embed.simulate("dc-bias", **BLOCKS, jobs=1))


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    need_module("distributed")
    monkeypatch.setattr("owc_embed.common.cluster.TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unused, pytest.raises(OwcError, match="Cannot reach a Dask scheduler"):
        unused.bind(("127.0.0.1", 0))
        owc_embed.simulate("dc-bias", scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_a_local_worker_that_dies_is_an_error():
    with pytest.raises(OwcError, match="worker process was killed"), use_workers(2):
        list(map_parallel(os._exit, [1, 1]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ctrl_c_keeps_the_old_table_and_prints_no_traceback(tmp_path):
    (tmp_path / "table.csv").write_text("old")
    command = [*COMMAND, "--rows", "200000", "--jobs", "2", "--force"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell job ignores it
    ) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while not any("/pandas/" in Path(f"/proc/{pid}/maps").read_text() for pid in children.read_text().split()):
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(1)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("table.csv", "old")]


def test_a_full_disk_keeps_the_old_table(tmp_path):
    resource = need_module("resource")
    (tmp_path / "table.csv").write_text("old")
    done = subprocess.run(
        [*COMMAND, "--rows", "100", "--symbols", "1", "--jobs", "1", "--force"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.returncode and done.stderr.startswith("Error: Cannot write table.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("table.csv", "old")]


def test_ctrl_c_between_two_renames_finishes_both(tmp_path, monkeypatch):
    rename = Path.replace

    def rename_and_interrupt(part, path):
        monkeypatch.undo()
        rename(part, path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", rename_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_files({tmp_path / "m.h": b"new", tmp_path / "m.c": b"new"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.c", "m.h"]
