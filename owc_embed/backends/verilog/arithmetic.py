"""The weighted sums, lookup tables and comparisons that model designs consist of."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from amaranth.hdl import Cat, Const, Mux, Value
from numpy.typing import NDArray

from owc_embed.backends.verilog.logic import Expression, compute_shape
from owc_embed.backends.verilog.pipeline import Pipeline, StagedValue

type WeightedTerm = tuple[StagedValue, int]  # (value, weight)
type _IndexedScore = tuple[StagedValue, StagedValue]  # (score, index)


def create_constant(value: int) -> StagedValue:
    return StagedValue(int(value), 0, int(value), int(value))


def lookup_unsigned(values: Sequence[int], index: Expression) -> Expression:
    """Returns values[index] as combinational logic, for a small table of unsigned `values`."""
    width = max(max(values).bit_length(), 1)
    stride_log2 = (width - 1).bit_length()
    table = sum(value << (position << stride_log2) for position, value in enumerate(values))
    sentinel_bit = 1 << len(index) << stride_log2  # widens the constant to cover every value of `index`
    return Const(table | 1 << sentinel_bit).bit_select(index.shift_left(stride_log2), width)


def is_less(a: Expression, b: Expression) -> Expression:
    """Returns a < b as the sign of a - b, because linters warn about a comparison that is always false."""
    return (Value.cast(a) - b)[-1]


def select_word(words: list[Expression], index: Expression) -> Expression:
    """Returns words[index] as a multiplexer tree. An `index` out of range selects an arbitrary word."""
    for bit in range((len(words) - 1).bit_length()):
        selected = [Mux(index[bit], words[even + 1], words[even]) for even in range(0, len(words) - 1, 2)]
        words = selected + words[2 * len(selected) :]
    return words[0]


def compute_signed_width(values: Iterable[StagedValue]) -> int:
    """Returns the minimum two's complement width that represents all `values`."""
    return max(int(compute_shape(min(value.low, -1), max(value.high, 0)).width) for value in values)


class ArithmeticPipeline(Pipeline):
    """A pipeline that folds constants: they use no registers, and `compute` receives them as Python integers."""

    def delay_to(self, operand: StagedValue, stage: int) -> StagedValue:
        return create_constant(operand.low) if operand.is_constant else super().delay_to(operand, stage)

    def add_stage(
        self, name: str, low: int, high: int, compute: Callable[..., Expression], *operands: StagedValue
    ) -> StagedValue:
        return create_constant(low) if low == high else super().add_stage(name, low, high, compute, *operands)

    def sum_weighted(self, name: str, terms: Iterable[WeightedTerm], offset: int = 0, fan_in: int = 2) -> StagedValue:
        """Returns offset + sum(value * weight) using only shifts and adders of up to `fan_in` operands.

        Terms of similar magnitude are added first, which keeps the adders narrow.
        """
        heap: list[tuple[int, int, int, int, WeightedTerm]] = []
        insertion_order = count()

        def push_term(value: StagedValue, power: int) -> None:
            priority = (value.stage, abs(power), value.high - value.low, next(insertion_order))
            heapq.heappush(heap, (*priority, (value, power)))

        low = offset
        high = offset
        for value, weight in terms:
            extremes = (value.low * weight, value.high * weight)
            low += min(extremes)
            high += max(extremes)
            if value.is_constant:
                offset += extremes[0]
            else:
                for power in _iter_signed_powers(weight):
                    push_term(value, power)
        while len(heap) > fan_in or (len(heap) > 1 and offset):
            group_size = (len(heap) - 2) % (fan_in - 1) + 2  # only the first group is smaller than `fan_in`
            group = sorted((heapq.heappop(heap)[-1] for _ in range(group_size)), key=lambda term: abs(term[1]))
            common_power = group[0][1]
            group = [(value, power // common_power) for value, power in group]
            lows, highs = zip(*(sorted((value.low * power, value.high * power)) for value, power in group), strict=True)
            push_term(self._add_shifted_terms(name, sum(lows), sum(highs), group, 0), common_power)
        final_group = sorted((entry[-1] for entry in heap), key=lambda term: abs(term[1]))
        if len(final_group) == 1 and final_group[0][1] == 1 and not offset:
            return final_group[0][0]
        return self._add_shifted_terms(name, low, high, final_group, offset)

    def lookup_int8(
        self, name: str, table: NDArray, low: int, high: int, value: StagedValue, page: StagedValue | None = None
    ) -> StagedValue:
        """Returns table[256 * page + value + 128] from a ROM. The result is in [low, high]."""
        page = page or create_constant(0)
        stage = max(value.stage, page.stage)
        byte = self.logic.add_wire(self.delay_to(value, stage).value, f"{name}_index", 8)
        address = Cat(byte[:7], ~byte[7], Value.cast(self.delay_to(page, stage).value))
        entry = self.logic.add_rom({"entry": table}, address, name)["entry"]
        return StagedValue(self.logic.register(entry, name, compute_shape(low, high)), stage + 2, low, high)

    def compute_argmax(self, scores: Sequence[StagedValue]) -> StagedValue:
        """Returns the index of the first maximum of `scores`, from a tree of pairwise comparisons."""
        entries = [(score, create_constant(index)) for index, score in enumerate(scores)]
        while len(entries) > 1:
            maxima = [self._select_maximum(entries[even], entries[even + 1]) for even in range(0, len(entries) - 1, 2)]
            entries = maxima + entries[2 * len(maxima) :]
        return entries[0][1]

    def _select_maximum(self, first: _IndexedScore, second: _IndexedScore) -> _IndexedScore:
        """Returns the entry with the greater score, or `first` on a tie."""
        a, a_index = first
        b, b_index = second
        if b.high <= a.low:
            return first
        if a.high < b.low:
            return second
        is_greater = self.add_stage("is_greater", 0, 1, is_less, a, b)
        return (
            self.add_stage("maximum", max(a.low, b.low), max(a.high, b.high), Mux, is_greater, b, a),
            self.add_stage("argmax", 0, b_index.high, Mux, is_greater, b_index, a_index),
        )

    def _add_shifted_terms(
        self, name: str, low: int, high: int, terms: Sequence[WeightedTerm], offset: int
    ) -> StagedValue:
        """Adds `terms` in one stage. Their weights are signed powers of two, in order of increasing magnitude."""

        def compute_sum(*values: Expression) -> Expression:
            total: Expression = None
            for value, (_, power) in zip(values, terms, strict=True):
                total = _add_shifted(total, value, power)
            return total + offset if offset else total

        return self.add_stage(name, low, high, compute_sum, *(value for value, _ in terms))


def _add_shifted(total: Expression | None, value: Expression, power: int) -> Expression:
    """Returns total + value * power, where `power` is a signed power of two and a `total` of None is zero."""
    shift = abs(power).bit_length() - 1
    if total is None:
        return (value if power > 0 else -value).shift_left(shift)
    if 0 < shift < len(total):  # the low `shift` bits of `total` need no adder
        upper = _add_shifted(total.shift_right(shift), value, power >> shift)
        joined = Cat(total[:shift], upper)
        return joined.as_signed() if upper.shape().signed else joined
    return total + value.shift_left(shift) if power > 0 else total - value.shift_left(shift)


def _iter_signed_powers(number: int) -> Iterator[int]:
    """Yields the non-adjacent form of `number`: the minimum set of signed powers of two with that sum."""
    power = 1
    while number:
        if number & 1:
            digit = 2 - number % 4
            yield digit * power
            number -= digit
        number >>= 1
        power <<= 1
