"""Connects an allocator to `predict`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.components.prediction import ColumnCheck, InputDiagnostics, Predictor
from owc_embed.ir.model_file import SavedModel
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions, Table
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.problem import Status, list_link_names
from owc_embed.tasks.allocation.table import SHARE_PREFIX, check_access_point_count, read_problems


def create_predictor(source: SavedModel, read_options: ReadOptions, trust: bool) -> Predictor:
    allocator = source.model
    assert isinstance(allocator, Allocator)

    def predict_rows(rows: Any, check_columns: ColumnCheck) -> tuple[Mapping[str, NDArray], InputDiagnostics]:
        table = rows if isinstance(rows, Table) else open_table(rows)
        return _predict_columns(allocator, table, check_columns), InputDiagnostics()

    return Predictor(read_options.add_missing_words(source.metadata.get("missing_words", ())), predict_rows)


def _predict_columns(
    allocator: Allocator, table: Table, check_columns: Callable[[Iterable[str]], None]
) -> dict[str, NDArray[Any]]:
    """Returns each room's status and, where that is ok, its utility, sum rate and shares."""
    problems = check_access_point_count(table, read_problems(table), allocator.access_points)
    problems = problems.astype(np.float32).astype(np.float64)
    names = list_link_names(SHARE_PREFIX, problems.users, problems.access_points)
    check_columns(["status", "utility", "sum_rate", *names])
    shares, status = allocator.allocate(problems)
    status_names = np.array([code.name.lower().replace("_", " ") for code in Status], object)
    with np.errstate(invalid="ignore", over="ignore"):
        totals = {"utility": problems.compute_utility(shares), "sum_rate": problems.compute_sum_rate(shares)}
    return {"status": status_names[status], **totals, **dict(zip(names, shares.reshape(-1, len(names)).T, strict=True))}
