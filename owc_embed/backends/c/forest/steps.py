"""The steps of the branch layout, each one macro of forest/branches.c.j2, and the passes that run on them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

INVERSE_CONDITIONS = {"le": "gt", "gt": "le", "ls": "hi", "hi": "ls"}
MAX_ADD_IMMEDIATE = 4095  # of a Thumb-2 add

_COMPARES = ("IF", "IF_BITS")  # their last three arguments are the condition, the operand and the label
_JUMPS = (*_COMPARES, "IF_POSITIVE_NAN", "IF_NEGATIVE_NAN", "GOTO")
_LITERAL_LOADS = ("IF_BITS", "SET")
_MIN_POOL_STEPS = 48  # a longer distance merges more equal literals; a shorter one keeps the loads 16 bits wide
_MAX_POOL_STEPS = 256  # a step takes at most 14 bytes, and a literal load reaches 4095
_MAX_UNPOOLED_LITERALS = 2  # more of them cost more than a jump over a pool


class Step(NamedTuple):
    macro: str
    arguments: tuple[int | str, ...]
    conditions: tuple[str, ...] = ()  # of a compare, in terms of the input: when it jumps, and when it does not

    @property
    def is_jump(self) -> bool:
        return self.macro.removesuffix("_POOLED") in _JUMPS

    def invert_compare(self, target: int | str) -> Step:
        *rank, condition, operand, _ = self.arguments
        return Step(self.macro, (*rank, INVERSE_CONDITIONS[str(condition)], operand, target), self.conditions[::-1])


def create_label(label: str) -> Step:
    return Step("AT", (label,))


def create_add(term: int) -> Step:
    if abs(term) > 255:
        return Step("ADD", (term,))
    return Step("ADD8" if term > 0 else "SUB8", (abs(term),))


def split_immediates(value: int, splits_lowest_byte: bool = False) -> Iterator[int]:
    """Splits `value` into terms that each fit the immediate of one Thumb-2 add."""
    sign, remainder = (-1, -value) if value < 0 else (1, value)
    if splits_lowest_byte and remainder & 255:
        yield sign * (remainder & 255)
        remainder &= ~255
    while remainder:
        low_bits = remainder.bit_length() - 8 if remainder > MAX_ADD_IMMEDIATE else 0
        yield sign * (term := remainder >> low_bits << low_bits)
        remainder -= term


def collect_jump_targets(steps: Iterable[Step]) -> set[str]:
    return {str(step.arguments[-1]) for step in steps if step.is_jump}


def simplify_steps(steps: list[Step], targets: set[str]) -> list[Step]:
    """Removes unused labels, jumps to the next step and repeated loads, and inverts a compare that skips a jump."""
    kept: list[Step] = []
    last_load = None
    for step in steps:
        if step.macro == "AT":
            if step.arguments[0] not in targets:
                continue
            if kept and kept[-1] == Step("GOTO", step.arguments):
                kept.pop()
            elif (
                len(kept) > 1
                and kept[-1].macro == "GOTO"
                and kept[-2].macro in _COMPARES
                and kept[-2].arguments[-1] == step.arguments[0]
            ):
                kept[-2:] = [kept[-2].invert_compare(kept[-1].arguments[0])]
        if step == last_load:
            continue
        if step.macro in ("AT", "IF"):  # in Thumb-2, IF can overwrite the loaded bits
            last_load = None
        elif step.macro in ("LOAD", "LOAD_FAR"):
            last_load = step
        kept.append(step)
    return kept


def insert_literal_pools(steps: list[Step], label_prefix: str) -> list[Step]:
    """Moves 32-bit constants to pools, which follow a GOTO where one is in range."""
    tail = max((index + 1 for index, step in enumerate(steps) if step.macro == "GOTO"), default=0)
    has_pooled_tail = sum(step.macro in _LITERAL_LOADS for step in steps[tail:]) > _MAX_UNPOOLED_LITERALS
    pooled_count = len(steps) if has_pooled_tail else tail
    last_index = pooled_count - 1 - (steps[pooled_count - 1] == create_label("done"))
    result = []
    first_load = None
    for index, step in enumerate(steps[:pooled_count]):
        is_load = step.macro in _LITERAL_LOADS
        result.append(step._replace(macro=f"{step.macro}_POOLED") if is_load else step)
        if is_load and first_load is None:
            first_load = index
        if first_load is None:
            continue
        if index == last_index or index - first_load >= (_MIN_POOL_STEPS if step.macro == "GOTO" else _MAX_POOL_STEPS):
            pool = Step("POOL", ())
            label = f"{label_prefix}_{index}"
            result += [pool] if step.macro == "GOTO" else [Step("GOTO", (label,)), pool, create_label(label)]
            first_load = None
    return result + steps[pooled_count:]


def split_after(steps: list[Step], is_last: Callable[[Step], bool]) -> list[list[Step]]:
    runs: list[list[Step]] = [[]]
    for step in steps:
        runs[-1].append(step)
        if is_last(step):
            runs.append([])
    return [run for run in runs if run]
