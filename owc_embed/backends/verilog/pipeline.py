"""Pipelined integer arithmetic that aligns the stages of its operands and derives each width from a value range."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from owc_embed.backends.verilog.logic import Expression, Logic, compute_shape

FACTOR_BITS = 17  # excluding the sign; a multiplier block of any vendor accepts this width
FACTOR_MASK = (1 << FACTOR_BITS) - 1


@dataclass(frozen=True, eq=False)
class StagedValue:
    """A value in [low, high] that is valid `stage` clocks after the pipeline's inputs."""

    value: Expression
    stage: int
    low: int
    high: int

    @property
    def is_constant(self) -> bool:
        return self.low == self.high


class Pipeline:
    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self._delayed: dict[StagedValue, StagedValue] = {}

    def delay_to(self, operand: StagedValue, stage: int) -> StagedValue:
        """Returns `operand` delayed until `stage`. All users of an operand share its delay registers."""
        while operand.stage < stage:
            if operand not in self._delayed:
                register = self.logic.register(operand.value, "delayed")
                self._delayed[operand] = StagedValue(register, operand.stage + 1, operand.low, operand.high)
            operand = self._delayed[operand]
        return operand

    def add_stage(
        self, name: str, low: int, high: int, compute: Callable[..., Expression], *operands: StagedValue
    ) -> StagedValue:
        """Registers `compute(*operands)`. The caller guarantees that the result is in [low, high]."""
        stage = max(operand.stage for operand in operands)
        value = compute(*(self.delay_to(operand, stage).value for operand in operands))
        return StagedValue(self.logic.register(value, name, compute_shape(low, high)), stage + 1, low, high)

    def sum_terms(self, name: str, terms: Sequence[StagedValue]) -> StagedValue:
        """Builds an adder tree that adds the earliest `terms` first."""
        pending = list(terms)
        while len(pending) > 1:
            a, b, *pending = sorted(pending, key=lambda term: term.stage)
            pending.append(self.add_stage(name, a.low + b.low, a.high + b.high, lambda a, b: a + b, a, b))
        return pending[0]

    def multiply(self, name: str, a: StagedValue, b: StagedValue) -> StagedValue:
        extremes = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        return self.add_stage(name, min(extremes), max(extremes), lambda a, b: a * b, a, b)


def split_factor(factor: StagedValue) -> Iterator[tuple[StagedValue, int]]:
    """Yields (limb, shift) with factor == sum(limb << shift), where each limb fits one multiplier block."""
    shift = 0
    while not factor.is_constant and (factor.high > FACTOR_MASK or factor.low < ~FACTOR_MASK):
        yield StagedValue(factor.value[:FACTOR_BITS], factor.stage, 0, FACTOR_MASK), shift
        upper = factor.value.shift_right(FACTOR_BITS)
        factor = StagedValue(upper, factor.stage, factor.low >> FACTOR_BITS, factor.high >> FACTOR_BITS)
        shift += FACTOR_BITS
    yield factor, shift
