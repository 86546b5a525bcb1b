"""Runs independent tasks on several cores or machines. Results do not depend on the worker count."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import joblib
from pydantic import Field
from threadpoolctl import ThreadpoolController

from owc_embed.common.cluster import use_cluster
from owc_embed.common.errors import OwcError, format_option, use_flag_names, uses_flag_names
from owc_embed.common.schema import Integer, Schema

MAX_JOBS = 1024

ProgressCallback = Callable[[str, int, int], None]  # title, completed count, total count

_task_lock = threading.RLock()  # a Dask worker has threads, and thread limits hold for the whole process


class _WorkerOptions(Schema):
    jobs: Integer | None = Field(None, ge=1, le=MAX_JOBS)


@contextmanager
def use_workers(jobs: int | None, scheduler: str | None = None) -> Iterator[None]:
    """Makes `map_parallel` use `jobs` processes (default: one per core), or the Dask cluster at `scheduler`."""
    jobs = _WorkerOptions.from_options({"jobs": jobs}).jobs
    if scheduler is not None:
        if jobs is not None:
            raise OwcError(
                f"Pass either {format_option('jobs')} (local processes) or {format_option('scheduler')} (a cluster)."
            )
        with use_cluster(str(scheduler)):
            yield
        return
    try:
        with joblib.parallel_config(
            "loky", n_jobs=jobs or joblib.cpu_count(), inner_max_num_threads=1, initializer=_disable_sigint
        ):
            yield
    except BrokenExecutor as error:
        raise OwcError(
            f"A worker process was killed, possibly for lack of memory. Reduce {format_option('jobs')}."
        ) from error


def _disable_sigint() -> None:
    """The terminal also sends SIGINT to the workers; the main process terminates them instead."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def map_parallel[Piece, Result](
    function: Callable[[Piece], Result],
    items: Iterable[Piece],
    title: str = "",
    progress: ProgressCallback | None = None,
) -> Iterator[Result]:
    """Yields `function(item)` for each of `items`, in order. An item must include any seed that it needs."""
    items = list(items)
    if progress:
        progress(title, 0, len(items))
    run = joblib.Parallel(n_jobs=1 if len(items) < 2 else None, return_as="generator")
    results = run(joblib.delayed(_run_task)(function, item, uses_flag_names()) for item in items)
    for completed_count, result in enumerate(results, start=1):
        if progress:
            progress(title, completed_count, len(items))
        yield result


def _run_task[Piece, Result](function: Callable[[Piece], Result], item: Piece, uses_flags: bool) -> Result:
    with _task_lock, use_single_thread(), use_flag_names(uses_flags):
        return function(item)


def use_single_thread() -> Any:
    """Limits BLAS and OpenMP to one thread, since the rounding of a sum depends on its partition."""
    return _find_thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> Any:
    """Cached by `module_count`: the search is slower than a small fit, and only an import adds a pool."""
    return ThreadpoolController()
