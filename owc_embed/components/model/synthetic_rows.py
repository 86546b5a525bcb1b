"""Selects the synthetic rows that a model is checked on, besides its representative rows and split probes."""

import numpy as np

from owc_embed.importers.imported import ImportedModel
from owc_embed.importers.source_values import collect_source_values
from owc_embed.ir.graph import Graph
from owc_embed.passes.graph_probes import (
    count_operations,
    create_constant_groups,
    find_unsaturated_rows,
    list_exact_values,
)
from owc_embed.passes.input_rows import (
    Rows,
    create_discrete_rows,
    create_scale_groups,
    replace_rejected_values,
    sample_source_values,
    shuffle_columns,
)

_SEED = 0x0E3BED  # not 0, whose normal values are already the plausible rows of many models
# Limits for one group of rows, so that a large model gets fewer.
_MAX_GROUP_SIZE = 16
_MAX_GROUP_OPERATIONS = 1 << 20
_MAX_GROUP_VALUES = 1 << 12
_SOURCE_ROWS_PER_GROUP_ROW = 16
_SEARCH_OFFSETS = np.outer(np.logspace(1, 10, 4), [1, -1]).reshape(-1, 1)
_MAX_INTEGER_ROWS = 4096
_MAX_INTEGER_OPERATIONS = 1 << 22
_MAX_INTEGER_VALUES = 1 << 15


def create_forest_rows(imported: ImportedModel, background: Rows) -> Rows:
    """Returns rows from the source model's own values, and random rows across scales.

    Half of their values are then replaced by those of `background`, in a copy that reaches deeper splits.
    """
    signature = imported.model.signature
    width = len(signature.inputs)
    generator = np.random.default_rng(_SEED)
    group_size = int(np.clip(_MAX_GROUP_VALUES // width, 2, _MAX_GROUP_SIZE))
    scale_rows = np.concatenate(create_scale_groups(width, group_size, generator)).astype(np.float32)
    source_rows = sample_source_values(
        collect_source_values(imported.source_model, width),
        shuffle_columns(scale_rows, _SOURCE_ROWS_PER_GROUP_ROW * group_size, generator),
        generator,
    )
    rows = np.concatenate([scale_rows, source_rows])
    mixed_rows = np.where(generator.random(rows.shape) < 0.5, rows, shuffle_columns(background, len(rows), generator))
    discrete_rows = create_discrete_rows(signature, [()] * width, background, 2, generator)
    return replace_rejected_values(signature, np.concatenate([rows, mixed_rows, discrete_rows]), background)


def create_graph_groups(imported: ImportedModel, graph: Graph, background: Rows) -> list[Rows]:
    """Returns groups of rows for `graph`, each of one magnitude. `background` holds valid, plausible rows."""
    signature = graph.signature
    width = len(signature.inputs)
    generator = np.random.default_rng(_SEED)
    operation_count = count_operations(graph)
    affordable_count = min(_MAX_GROUP_OPERATIONS // operation_count, _MAX_GROUP_VALUES // width, _MAX_GROUP_SIZE)
    group_size = max(affordable_count, 2)

    def make_valid(rows: np.ndarray) -> Rows:
        with np.errstate(over="ignore"):
            return replace_rejected_values(signature, rows, shuffle_columns(background, len(rows), generator))

    groups = [
        create_discrete_rows(signature, list_exact_values(graph), background, -(-group_size // 4), generator),
        *create_scale_groups(width, group_size, generator),
        *create_constant_groups(graph, group_size, generator),
    ]
    source_values = collect_source_values(imported.source_model, width)
    if any(map(len, source_values)):
        groups.append(
            sample_source_values(source_values, shuffle_columns(background, 2 * group_size, generator), generator)
        )
    if graph.is_quantized:
        row_count = min(_MAX_INTEGER_ROWS, _MAX_INTEGER_OPERATIONS // operation_count, _MAX_INTEGER_VALUES // width)
        groups.append(_interpolate_rows(background, row_count, generator))
    groups = np.split(make_valid(np.concatenate(groups)), np.cumsum([len(group) for group in groups[:-1]]))

    tested_rows = np.concatenate([background[: 4 * group_size], *groups])
    search_rows = make_valid(_SEARCH_OFFSETS + generator.normal(size=width))
    groups += map(make_valid, find_unsaturated_rows(graph, tested_rows, search_rows, 2 * affordable_count))
    return [group for group in groups if len(group)]


def _interpolate_rows(background: Rows, row_count: int, generator: np.random.Generator) -> np.ndarray:
    """Returns many rows over the range of `background`, as a wrong integer constant may change only a few results."""
    first = shuffle_columns(background, row_count, generator).astype(np.float64)
    second = shuffle_columns(background, row_count, generator)
    is_integer = ((background == np.rint(background)) | np.isnan(background)).all(axis=0)
    with np.errstate(invalid="ignore"):
        rows = first + np.nan_to_num(second - first) * generator.uniform(-0.25, 0.5, first.shape)
    return np.where(is_integer, np.rint(rows), rows)
