"""Validates the output paths of `train` before training starts."""

import os
from pathlib import Path

from owc_embed.common.errors import OwcError
from owc_embed.common.files import FileFormat, check_destination, check_not_input
from owc_embed.ir.model_file import SUFFIX

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_PAGE_SUFFIXES = (".html", ".htm")


def check_output_paths(
    table: object, out: str | os.PathLike[str] | None, report: str | os.PathLike[str] | bool, force: bool
) -> Path | None:
    """Validates `out` and `report`, and returns the report's path, or None if no report is written."""
    if out is not None:
        check_not_input(Path(out), table)
        for kind, suffixes in (("table", _TABLE_SUFFIXES), ("report", _PAGE_SUFFIXES), ("link file", (".toml",))):
            if Path(out).suffix.lower() in suffixes:
                raise OwcError(f"{out} is a {kind}'s name, but train writes a model file. End the name in {SUFFIX}.")
        check_destination(Path(out), FileFormat.MODEL, force)
    if isinstance(report, str | os.PathLike):
        report_path = Path(report)
    elif report and out is not None:
        report_path = Path(out).with_suffix(".html")
    else:
        return None
    check_not_input(report_path, table)
    if report_path.suffix.lower() not in _PAGE_SUFFIXES:
        raise OwcError(f"The report is HTML, but its path is {report_path}. End the name in .html.")
    check_destination(report_path, FileFormat.TRAINING_REPORT, force)
    return report_path
