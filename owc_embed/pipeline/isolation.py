"""Runs C that may have been edited in a child process, so that a crash or an infinite loop becomes an error."""

import faulthandler
import os
import pickle
import signal
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from owc_embed.common.errors import VerificationError
from owc_embed.toolchain.driver import Compiler
from owc_embed.toolchain.executor import Executor, Program
from owc_embed.toolchain.executor_host import HostExecutor

CALL_TIMEOUT_SECONDS = 10.0  # of CPU time, so that a busy host does not fail the check


class _TimeLimitedExecutor(HostExecutor):
    """A call that exceeds the timeout terminates the process with SIGPROF."""

    is_thread_safe = False  # a process has one timer

    def call_function(self, name: str, *arguments: Any) -> int:
        signal.setitimer(signal.ITIMER_PROF, CALL_TIMEOUT_SECONDS)
        try:
            return super().call_function(name, *arguments)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def run_isolated[T](file_name: str, program: Program, compiler: Compiler, function: Callable[[Executor], T]) -> T:
    """Returns what `function` returns for `program` on the host, or raises its exception.

    `file_name` names the C in errors. Without fork, as on Windows, `function` runs in this process.
    """
    if not hasattr(os, "fork"):
        return function(HostExecutor(program, compiler))
    executor = _TimeLimitedExecutor(program, compiler)
    read_descriptor, write_descriptor = os.pipe()
    # Python warns that other threads may hold locks; the child needs none of them.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child_id = os.fork()
    if not child_id:
        _run_child(lambda: function(executor), write_descriptor)
    os.close(write_descriptor)
    try:
        with os.fdopen(read_descriptor, "rb") as pipe:
            message = pipe.read()
    except BaseException:
        os.kill(child_id, signal.SIGKILL)
        raise
    finally:
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])
    if exit_code == -signal.SIGPROF:
        raise VerificationError(f"{file_name} does not return: a call exceeded {CALL_TIMEOUT_SECONDS:g} s on the host.")
    if exit_code or not message:
        reason = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
        raise VerificationError(f"{file_name} crashes on the host ({reason}). Undo any edits, or export it again.")
    outcome: T | Exception = pickle.loads(message)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _run_child(function: Callable[[], object], write_descriptor: int) -> NoReturn:
    exit_code = 1
    try:
        faulthandler.disable()
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        try:
            outcome = function()
        except Exception as error:
            outcome = error
        with os.fdopen(write_descriptor, "wb") as pipe:
            pickle.dump(outcome, pipe)
        exit_code = 0
    finally:
        os._exit(exit_code)
