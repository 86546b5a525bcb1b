"""The table of checks that `export` and `verify` print."""

from collections.abc import Iterable, Sequence

from owc_embed.common.record import Record


class Check(Record):
    """A comparison that passed. A failed one raises VerificationError and has no row.

    `name` and `reference` have at most 21 and 15 characters, so that the table fits 80 columns.
    """

    name: str
    reference: str
    rows: int | None = None
    error: int | float | None = None
    limit: int | float | str | None = None  # text where no single number applies; None if nothing limits the error
    is_export_only: bool = False  # it needs the source, so `verify` shows the stored figures


def format_checks(checks: Iterable[Check], from_disk: bool) -> list[str]:
    """`from_disk` marks the export-only checks as stored, because they did not run again."""
    rows: list[Sequence[str]] = [("Check", "Reference", "Rows", "Error", "Limit", "Result")]
    for check in checks:
        result = "measured" if check.limit is None else "pass"
        if from_disk and check.is_export_only:
            result = "stored"
        rows.append((check.name, check.reference, *map(_format_figure, (check.rows, check.error, check.limit)), result))
    return format_table(rows, "<<>>><")


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Returns one line per row, independent of the terminal's width. `alignments` has "<" or ">" per column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specifications = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return ["  ".join(map(format, row, specifications, strict=True)).rstrip() for row in rows]


def _format_figure(value: float | str | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.1e}" if 0 < value < 0.01 else f"{value:.3g}"
