"""The options that shape generated C."""

from dataclasses import dataclass
from typing import Literal

from owc_embed.cpus import DEFAULT_CPU, Cpu

OptimizationGoal = Literal["speed", "size"]


@dataclass(frozen=True)
class CodegenOptions:
    """Passed to every C generator, and visible to its templates as `options`."""

    name: str  # the prefix of every symbol, and the stem of the file names
    cpu: Cpu = DEFAULT_CPU  # the code is tuned for this CPU, and gives the same results on any other
    optimization_goal: OptimizationGoal = "speed"

    @property
    def for_speed(self) -> bool:
        return self.optimization_goal == "speed"
