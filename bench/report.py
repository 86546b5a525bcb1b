"""Prints figures beside their targets, as Markdown tables."""

import re
from collections.abc import Iterable


def format_upper_bound(value: float, target: float | None, format_spec: str = ",.0f") -> str:
    """Formats `value` and, unless `target` is None, whether value <= target."""
    figure = format(value, format_spec)
    return figure if target is None else _format_verdict(figure, f"≤ {target:,}", value <= target)


def format_lower_bound(value: float, target: float | None, format_spec: str = ",.1f") -> str:
    """Formats `value` and, unless `target` is None, whether value >= target."""
    figure = format(value, format_spec)
    if target is None:
        return figure
    return _format_verdict(figure, f"≥ {target:.1%}" if "%" in format_spec else f"≥ {target:,}", value >= target)


def format_speed_up(ratio: float, target: float) -> str:
    return _format_verdict(f"{ratio:,.1f}×", f"≥ {target}×", ratio >= target)


def _format_verdict(figure: str, target: str, is_met: bool) -> str:
    return f"{figure} ({target}: {'met' if is_met else 'missed'})"


def parse_verdicts(line: str) -> list[bool]:
    """Returns, for each target in the printed `line`, whether it was met."""
    return [word == "met" for word in re.findall(r"\([≤≥] [^():]+: (met|missed)\)", line)]


def print_header(title: str, columns: Iterable[str]) -> None:
    names = list(columns)
    print(f"\n{title}\n")
    print_row(names)
    print("|" + "---|" * len(names))


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
