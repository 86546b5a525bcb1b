"""Lints a Verilog export and runs its testbench."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from owc_embed.common.errors import OwcError, VerificationError
from owc_embed.toolchain.driver import create_build_directory

_INSTALL_HINT = (
    "Install it with `sudo apt install verilator g++ make` on Debian or Ubuntu, `brew install verilator` on macOS, "
    "or `conda install -c conda-forge verilator`."
)
_TIMEOUT_SECONDS = 1800
_MAIN_SOURCE = """
#include "Vtop.h"
#include "verilated.h"
int main() {
    Vtop top;
    for (top.aclk = 0; !Verilated::gotFinish(); top.aclk = !top.aclk) top.eval();
}
"""
# Caches the object files of Verilator's runtime, which takes longer to compile than most designs.
_runtime_objects: dict[str, bytes] = {}


@dataclass(frozen=True)
class VerilatorResult:
    """The timing of the testbench's full-rate round."""

    simulator: str  # name and version
    latency: int  # clocks from the first input beat to the first output beat
    clocks: int  # from the first output beat to the last, inclusive


def require_verilator() -> None:
    for tool in ("verilator", "make"):
        if not shutil.which(tool):
            raise OwcError(f"Checking Verilog needs Verilator, and {tool} is not on the PATH. {_INSTALL_HINT}")


def simulate_testbench(name: str, sources: Mapping[str, str]) -> VerilatorResult:
    """Raises VerificationError unless NAME.v passes the lint and NAME_tb.v prints PASS."""
    require_verilator()
    with create_build_directory({**sources, "owc-main.cpp": _MAIN_SOURCE}) as directory:
        version = " ".join(_run_tool(["verilator", "--version"], directory, "Verilator").split()[:2])
        _run_tool(["verilator", "--lint-only", f"{name}.v"], directory, f"Verilator's lint of {name}.v")
        options = ["--cc", "--exe", "--prefix", "Vtop", "--top-module", f"{name}_tb", "-DOWC_EXTERNAL_CLOCK"]
        _run_tool(
            ["verilator", *options, f"{name}_tb.v", f"{name}.v", "owc-main.cpp"], directory, f"Compiling {name}_tb.v"
        )
        object_directory = directory / "obj_dir"
        for file, data in _runtime_objects.items():
            (object_directory / file).write_bytes(data)
        make_variables = ["OPT_FAST=-O0", "OPT_GLOBAL=-O0", "VM_PARALLEL_BUILDS=0"]
        _run_tool(["make", "-j2", "-f", "Vtop.mk", *make_variables], object_directory, "Building the simulation")
        _runtime_objects.update({path.name: path.read_bytes() for path in object_directory.glob("verilated*.o")})
        output = _run_tool([str(object_directory / "Vtop")], directory, "The simulation")
    timing = re.search(r"^latency (\d+) clocks (\d+)$", output, re.MULTILINE)
    if not timing or "PASS" not in output.splitlines():
        reason = re.search(r"FAIL: (.{0,400})", output)
        raise VerificationError(
            f"{name}.v fails its check: {reason[1] if reason else 'the simulation ended before PASS'}."
        )
    return VerilatorResult(version, latency=int(timing[1]), clocks=int(timing[2]))


def _run_tool(command: Sequence[str], directory: Path, step_name: str) -> str:
    try:
        process = subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise OwcError(f"{step_name} timed out after {_TIMEOUT_SECONDS // 60} minutes.") from None
    except OSError as error:
        raise OwcError(f"{step_name} cannot run: {error.strerror}. {_INSTALL_HINT}") from None
    if process.returncode:
        lines = (process.stderr or process.stdout).splitlines()[:12]
        raise VerificationError("\n".join([f"{step_name} failed:", *(line[:200] for line in lines)]))
    return process.stdout
