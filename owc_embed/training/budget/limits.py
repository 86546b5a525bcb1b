"""Parses the flash, cycle and RAM limits of a budget."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import create_value_error
from owc_embed.cpus import DEFAULT_CPU, Cpu, find_cpu

MAX_LIMIT = 2**32
_NUMBER = r"(?P<number>[0-9]{1,3}(,[0-9]{3}){1,4}|[0-9]{1,15}(\.[0-9]{1,9})?)\s*"
_SIZE = re.compile(_NUMBER + r"((?P<prefix>[km])(i?b)?|b|bytes)?", re.IGNORECASE | re.ASCII)
_COUNT = re.compile(_NUMBER + r"(?P<prefix>[km])?", re.IGNORECASE | re.ASCII)


class ResourceUsage(NamedTuple):
    flash: int
    cycles: int  # the maximum over the measured calls; instructions if the CPU has no cycle model
    ram: int  # including the stack


@dataclass(frozen=True)
class Budget:
    cpu: Cpu
    flash: int | None = None
    cycles: int | None = None
    ram: int | None = None

    @property
    def counts_instructions(self) -> bool:
        """Whether `cycles` limits instructions, because the CPU has no cycle model."""
        return self.cpu.cycle_model is None

    @property
    def limits(self) -> dict[str, int]:
        return {name: limit for name in ResourceUsage._fields if (limit := getattr(self, name)) is not None}

    def compute_utilization(self, cost: ResourceUsage) -> float:
        """Returns the largest ratio of usage to limit. A model is within the budget if it is at most 1."""
        return max(float(getattr(cost, name)) / limit for name, limit in self.limits.items())


def parse_budget(
    cpu: str | None, flash: str | int | None, cycles: str | int | None, ram: str | int | None
) -> Budget | None:
    """Returns None if no limit is set. The suffix k is 1,024 for `flash` and `ram`, and 1,000 for `cycles`.

    A part's memories are limits too.
    """
    target_cpu = DEFAULT_CPU if cpu is None else find_cpu(str(cpu))
    if not target_cpu.emulator:
        raise OwcError(
            f"A budget needs measured costs, and nothing is compiled for {target_cpu.name}. For approximate sizes, "
            f"train with {format_option('cpu', 'rv32imafc')}, and export with {format_option('cpu', target_cpu.name)}."
        )
    flash_limit = _parse_limit("flash", flash)
    ram_limit = _parse_limit("ram", ram)
    if part := target_cpu.part:
        flash_limit = min(flash_limit or MAX_LIMIT, part.flash)
        ram_limit = min(ram_limit or MAX_LIMIT, part.ram)
    budget = Budget(target_cpu, flash_limit, _parse_limit("cycles", cycles), ram_limit)
    if cpu is not None and not budget.limits:
        raise OwcError(
            f"{format_option('cpu')} names the CPU of a budget. Add a limit: {format_option('flash', '24k')}, "
            f"{format_option('cycles', 5000)} or {format_option('ram', '2k')}."
        )
    return budget if budget.limits else None


def _parse_limit(name: str, value: str | int | None) -> int | None:
    if value is None:
        return None
    pattern = _COUNT if name == "cycles" else _SIZE
    kilo = 1000 if name == "cycles" else 1024
    if match := pattern.fullmatch(str(value).strip()):
        power = {"": 0, "k": 1, "m": 2}[(match["prefix"] or "").lower()]
        amount = Fraction(match["number"].replace(",", "")) * kilo**power
        if 1 <= amount <= MAX_LIMIT and (power or amount.denominator == 1):
            return int(amount)
    unit = "cycles" if name == "cycles" else "bytes"
    description = f"a number of {unit} in [1, {MAX_LIMIT}], such as 5000, 24k or 1.5M"
    raise create_value_error(format_option(name), description, value)
