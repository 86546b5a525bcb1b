"""Selects a forest's layout and renders its C."""

from dataclasses import dataclass

from owc_embed.backends.c.forest.batch import LANE_COUNT, plan_batch
from owc_embed.backends.c.forest.branches import RankedInput, can_use_branches, plan_branches
from owc_embed.backends.c.forest.compares import RankSlot
from owc_embed.backends.c.forest.costs import get_rank_register_count, is_packed_faster
from owc_embed.backends.c.forest.leaves import Leaves, arrange_leaves
from owc_embed.backends.c.forest.packed import plan_packed
from owc_embed.backends.c.forest.readout import plan_readout
from owc_embed.backends.c.forest.search import compute_threshold_keys, plan_search
from owc_embed.backends.c.forest.sets import build_edge_lists
from owc_embed.backends.c.model import WorkMember, render_model_files
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.c.text import select_integer_type
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.ranked import RankedForest

_FLASH_OVERHEAD_FRACTIONS = {"size": 0.01, "speed": 0.5}
_MAX_CACHED_OVERHEAD_FRACTION = 0.1  # larger tables lose more to flash cache misses than they gain
_MAX_INLINE_SEARCHES = 128
_MAX_INLINE_C_COMPARES = 100  # the compiler optimises them with their caller, which is slow for more
_MAX_INLINE_ASSEMBLY_COMPARES = 16_000  # the caller's conditional branches must reach across them
_MAX_LOCAL_SUMS = 8  # they can stay in registers
_MAX_THUMB2_WORK_WORDS = 1000  # the range of a load's immediate offset


@dataclass(frozen=True)
class ForestCode:
    files: dict[str, str]
    summary: str
    is_long: bool  # every split is code, which is slow to compile with optimisation


def generate_forest_c(forest: IntegerForest, options: CodegenOptions) -> ForestCode:
    leaves = arrange_leaves(forest)
    if not leaves.trees:
        return _generate_branch_layout(forest, leaves, options)
    if options.for_speed and can_use_branches(forest.ranked) and not is_packed_faster(forest.ranked, options.cpu):
        return _generate_branch_layout(forest, leaves, options)
    return _generate_packed_layout(forest, leaves, options)


def describe_forest(ranked: RankedForest, layout: str) -> str:
    trees = len(ranked.trees)
    return f"{trees:,} tree{'s' * (trees != 1)} with {ranked.split_count:,} splits, as {layout}"


def generate_batch_c(forest: IntegerForest, options: CodegenOptions) -> ForestCode:
    """Generates the host layout, with entry points for many rows. The caller must exclude invalid rows."""
    input_count = len(forest.sums.signature.inputs)
    batch = plan_batch(forest.ranked, arrange_leaves(forest), input_count)
    work = [
        WorkMember("float", "rows", input_count * batch.block_rows),
        WorkMember("int32_t", "keys", max(2 * len(forest.ranked.features), 1) * batch.block_rows),
        WorkMember("int32_t", "sums", max(forest.sum_count, 1) * batch.block_rows),
    ]
    return _render_forest("batch", forest, options, "node arrays", work, batch=batch, lanes=LANE_COUNT)


def _generate_branch_layout(forest: IntegerForest, leaves: Leaves, options: CodegenOptions) -> ForestCode:
    ranked = forest.ranked
    branches = plan_branches(forest, leaves, options.cpu)
    ranked_inputs = branches.ranked_inputs
    compare_count = sum(len(test.edges) for tree in ranked.trees for test in tree.tests)
    has_local_sums = branches.leaf_action != "add_to" and len(branches.start) <= _MAX_LOCAL_SUMS
    work = [
        WorkMember("int32_t", "ranks", len(ranked_inputs)),
        WorkMember("int32_t", "sums", 0 if has_local_sums else len(branches.start)),
        WorkMember("uint16_t", "rows", 0 if branches.rows is None else len(leaves.trees)),
    ]
    work = [member for member in work if member.length]
    rank_guards = []
    required_inputs = []
    for guard in ranked.guards:
        if guard.feature in ranked_inputs:
            slot = ranked_inputs[guard.feature].slot
            rank_guards.append(guard._replace(feature=slot.index, edges=tuple(map(slot.encode_edge, guard.edges))))
        else:
            required_inputs.append(ranked.features[guard.feature].input)
    return _render_forest(
        "branches",
        forest,
        options,
        "branches",
        work,
        branches=branches,
        macros=branches.macros,
        ranked_inputs=list(ranked_inputs.values()),
        inline_searches=len(ranked_inputs) <= _MAX_INLINE_SEARCHES,
        inline_c=not ranked_inputs and compare_count <= _MAX_INLINE_C_COMPARES,
        inline_assembly=compare_count <= _MAX_INLINE_ASSEMBLY_COMPARES,
        register_count=get_rank_register_count(options.cpu),
        has_local_sums=has_local_sums,
        guards=rank_guards,
        required_inputs=required_inputs,
        sets=build_edge_lists([guard for guard in rank_guards if guard.is_set]),
        thumb2=options.cpu.architecture.name == "arm" and sum(m.length for m in work) <= _MAX_THUMB2_WORK_WORDS,
    )


def _generate_packed_layout(forest: IntegerForest, leaves: Leaves, options: CodegenOptions) -> ForestCode:
    ranked = forest.ranked
    overhead_fraction = _FLASH_OVERHEAD_FRACTIONS[options.optimization_goal]
    if options.cpu.flash_model:
        overhead_fraction = min(overhead_fraction, _MAX_CACHED_OVERHEAD_FRACTION)
    packed = plan_packed(ranked, leaves, overhead_fraction)
    layout = packed.plan.format
    head_type = "uint16_t" if layout.head_bytes == 2 else "uint32_t"
    work = [WorkMember("int32_t", "sums", forest.sum_count), WorkMember(head_type, "limits", layout.slots.block_count)]
    ranked_inputs = []  # with searches of their own, in place of the shared binary search
    if options.for_speed and len(ranked.features) <= _MAX_INLINE_SEARCHES:
        ranked_inputs = [
            RankedInput(feature, RankSlot(index, is_encoded=False), plan_search(feature, options.cpu))
            for index, feature in enumerate(ranked.features)
        ]
    if keeps_ranks := bool(packed.sets or ranked.guards):
        work.insert(0, WorkMember("int32_t", "ranks", len(ranked.features)))
    two_slots = max(feature.rank_count for feature in ranked.features) + 1
    features = [
        (
            feature.input,
            len(feature.cuts),
            max(len(feature.cuts).bit_length() - 1, 0),
            two_slots if nan_rank is None else nan_rank,
        )
        for feature, nan_rank in zip(ranked.features, layout.slots.nan_ranks, strict=True)
    ]
    return _render_forest(
        "packed",
        forest,
        options,
        "packed tables",
        work,
        packed=packed,
        format=layout,
        head_type=head_type,
        keys=[key for feature in ranked.features for key in compute_threshold_keys(feature.cuts).tolist()],
        feature_table=features,
        feature_type=select_integer_type(features),
        two_slots=two_slots if None in layout.slots.nan_ranks else None,
        keeps_ranks=keeps_ranks,
        ranked_inputs=ranked_inputs,
        inline_searches=True,
        guards=ranked.guards,
        sets=build_edge_lists([*packed.sets, *(guard for guard in ranked.guards if guard.is_set)]),
    )


def _render_forest(
    template: str, forest: IntegerForest, options: CodegenOptions, layout: str, work: list[WorkMember], **values: object
) -> ForestCode:
    summary = describe_forest(forest.ranked, layout)
    signature = forest.sums.signature
    values |= {"forest": forest, "link": forest.link, "readout_plan": plan_readout(forest, options.cpu)}
    files = render_model_files(f"forest/{template}.c.j2", options, signature, summary, work, **values)
    return ForestCode(files, summary, is_long=template == "branches")
