"""Estimates a cost as counts times rates. `python -m bench.budget_rates` fits the rates to compiled models."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from owc_embed.backends.c.options import OptimizationGoal
from owc_embed.components.model.export_defaults import QUANTIZATIONS
from owc_embed.cpus import CPUS, Cpu
from owc_embed.ir.graph import DType
from owc_embed.training.budget.counts import Counts
from owc_embed.training.budget.limits import ResourceUsage

RATES_FILE = Path(__file__).with_name("rates.json")
# The CPUs that have rates. Any other starts from those of the most similar, which its measurements then correct.
RATE_CPUS = tuple(CPUS[name] for name in ("cortex-m4", "cortex-m3", "cortex-m0plus", "rv32imc"))


class CodeForm(NamedTuple):
    """The number format and optimisation goal of a model's generated C."""

    numbers: str  # trees, float, int16 or int8
    optimize: OptimizationGoal

    @property
    def quantize(self) -> DType | None:
        return next((dtype for dtype in QUANTIZATIONS if dtype == self.numbers), None)

    def format_key(self, cpu: Cpu, cost: str) -> str:
        return f"{cpu.name} {self.numbers} {self.optimize} {cost}"


@dataclass(frozen=True)
class CostEstimator:
    cpu: Cpu
    # Ratios of measured to estimated usage, by family and code form. They absorb the effects of compiler and data.
    corrections: Mapping[tuple[str, CodeForm], tuple[float, ...]] = field(default_factory=dict)

    def estimate_cost(self, family: str, form: CodeForm, counts: Counts) -> ResourceUsage:
        factors = self.corrections.get((family, form), (1, 1, 1))
        return ResourceUsage(
            *(
                round(each * factor)
                for each, factor in zip(self._estimate_uncorrected(form, counts), factors, strict=True)
            )
        )

    def calibrate(self, family: str, form: CodeForm, counts: Counts, measured: ResourceUsage) -> CostEstimator:
        factors = tuple(
            actual / estimate
            for actual, estimate in zip(measured, self._estimate_uncorrected(form, counts), strict=True)
        )
        return replace(self, corrections={**self.corrections, (family, form): factors})

    def _estimate_uncorrected(self, form: CodeForm, counts: Counts) -> list[float]:
        rate_cpu = max(RATE_CPUS, key=lambda cpu: (cpu.has_fpu == self.cpu.has_fpu, cpu.isa == self.cpu.isa))
        tables = (_load_rates()[form.format_key(rate_cpu, cost)] for cost in ResourceUsage._fields)
        return [max(sum(rate * counts.get(part, 0) for part, rate in rates.items()), 1) for rates in tables]


@cache
def _load_rates() -> dict[str, dict[str, float]]:
    return dict(json.loads(RATES_FILE.read_text()))
