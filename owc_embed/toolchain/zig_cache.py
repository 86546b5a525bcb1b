"""Selects the cache directories of the bundled compiler."""

import os
import tempfile
from functools import cache
from pathlib import Path


def create_zig_environment(build_directory: Path) -> dict[str, str]:
    """Caches zig's runtime library globally, and our object files only in `build_directory`."""
    return {
        **os.environ,
        "ZIG_GLOBAL_CACHE_DIR": _find_global_cache(),
        "ZIG_LOCAL_CACHE_DIR": str(build_directory / "zig-cache"),
    }


def _find_global_cache() -> str:
    try:
        directory = Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or _get_user_cache_directory() / "zig").absolute()
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError, RuntimeError:  # the home directory is read-only or undefined
        return _create_process_cache().name
    return str(directory)


def _get_user_cache_directory() -> Path:
    return Path(os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME") or Path.home() / ".cache")


@cache
def _create_process_cache() -> tempfile.TemporaryDirectory[str]:
    # The name is random, because another user could inject code into a predictable shared directory.
    return tempfile.TemporaryDirectory(prefix="owc-embed-zig-", ignore_cleanup_errors=True)
