"""Console and table primitives for terminal summaries."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table


def create_console(stderr: bool = False) -> Console:
    """Markup is disabled, because column names are user input."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def create_table(headings: Sequence[str], rows: Iterable[Sequence[str]], highlighted: str | None = None) -> Table:
    """The first cell names a row, and the others are right-aligned. The row named `highlighted` is bold."""
    table = Table(box=None)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row, style="bold" if row[0] == highlighted else None)
    return table
