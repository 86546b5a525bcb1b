"""A Dask cluster as a joblib backend."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import joblib

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.extras import import_optional_module

TIMEOUT_SECONDS = 10


class _DaskBackend(joblib.ParallelBackendBase):
    """Replaces joblib's Dask backend, which hangs if a task fails permanently, or if two runs follow closely."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(sum(self._client.nthreads().values()), 2)  # with 1, joblib would run locally

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        future = self._client.submit(func, pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        return future.result()


@contextmanager
def use_cluster(address: str) -> Iterator[None]:
    distributed = import_optional_module("distributed", "dask", format_option("scheduler"))
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its errors are raised as OwcError
    try:
        client = distributed.Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise OwcError(f"Cannot reach a Dask scheduler at {address[:200]!r}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise OwcError(f"The Dask scheduler at {address} has no workers.") from error
        local_version = version("owc-embed")
        worker_versions = client.run(version, "owc-embed", on_error="return")
        if mismatched_workers := [worker for worker in worker_versions if worker_versions[worker] != local_version]:
            raise OwcError(f"The Dask worker at {mismatched_workers[0]} needs owc-embed {local_version} installed.")
        try:
            with joblib.parallel_config(_DaskBackend(client), n_jobs=-1):
                yield
        except distributed.KilledWorker as error:
            raise OwcError("One task terminated several Dask workers, possibly by exhausting their memory.") from error
        except (CancelledError, distributed.client.ClosedClientError) as error:
            raise OwcError(f"Lost the connection to the Dask scheduler at {address}.") from error
