"""The CPUs that code is tuned for and measured on. Adding one is an entry in `CPUS` (a core) or in `PARTS`."""

from owc_embed.common.errors import create_choice_error
from owc_embed.cpus.cores import CPUS
from owc_embed.cpus.parts import PARTS
from owc_embed.cpus.records import Cpu

__all__ = ["BENCH_CPUS", "CPUS", "CPUS_AND_PARTS", "DEFAULT_CPU", "PARTS", "Cpu", "find_cpu"]

CPUS_AND_PARTS = CPUS | PARTS
DEFAULT_CPU = CPUS["cortex-m4"]
BENCH_CPUS = tuple(CPUS[name] for name in ("cortex-m4", "cortex-m0plus", "rv32imc"))


def find_cpu(name: str) -> Cpu:
    """Returns the core or part called `name`, ignoring case; "+" may stand for "plus"."""
    try:
        return CPUS_AND_PARTS[name.strip().lower().replace("+", "plus")]
    except KeyError:
        raise create_choice_error("CPU", name, CPUS_AND_PARTS) from None
