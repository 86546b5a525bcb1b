"""Measures CPU time, which depends less on other load than wall time does, and peak memory."""

import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

_BATCH_SECONDS = 0.05


def get_cpu_seconds() -> float:
    """Returns the CPU time of this process and its finished children, such as compilers."""
    return sum(os.times()[:4])


def measure_cpu_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Returns the CPU time of one `call`, from the fastest of several batches."""
    timer = timeit.Timer(call, timer=time.process_time)
    call_count = 1
    while (first_seconds := timer.timeit(call_count)) < _BATCH_SECONDS:
        call_count *= 4
    return min([first_seconds, *timer.repeat(repeats - 1, call_count)]) / call_count


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float  # including child processes
    peak_gb: float  # resident, of the largest process


def run_command(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Usage:
    """Runs `owc-embed` with `arguments` in a new process."""
    command = [sys.executable, "-m", "owc_embed", *map(str, arguments)]
    start = time.perf_counter()
    variables = os.environ | dict(environment or {})
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=variables) as process:
        stderr = process.stderr.read().decode(errors="replace") if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"owc-embed {arguments[0]} failed. {stderr}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9)
