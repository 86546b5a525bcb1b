"""Caches firmware between runs, because a peer's C can take a minute to compile."""

import hashlib
import inspect
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path

from owc_embed.common.files import write_files
from owc_embed.cpus import Cpu
from owc_embed.toolchain import firmware
from owc_embed.toolchain.compilers import cross_compiler

_CACHE_DIRECTORY = Path(__file__).parents[1] / "build" / "bench"


def build_cached_firmware(
    sources: Mapping[str, str], entry: str, cpu: Cpu, flags: Sequence[str] = ()
) -> firmware.Firmware:
    compiler = cross_compiler(cpu)
    builder_source = inspect.getsource(firmware)  # contains the remaining compiler flags
    key = repr((sorted(sources.items()), entry, cpu, compiler.description, list(flags), builder_source))
    path = _CACHE_DIRECTORY / f"{hashlib.sha256(key.encode()).hexdigest()}.pickle"
    if not path.exists():
        write_files({path: pickle.dumps(firmware.build_firmware(sources, [entry], cpu, compiler, flags))})
    return pickle.loads(path.read_bytes())
