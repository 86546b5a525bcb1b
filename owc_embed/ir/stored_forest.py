"""Stores a forest in a .owc file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.forest import Forest, LinkFunction, LinkKind, Tree
from owc_embed.ir.stored import ArchiveReader, Manifest, read_array, require

# The arrays of all trees are concatenated, and `trees` holds (splits, first margin, leaf width) for each.
_ARRAY_TYPES = {
    "trees": "<i4",
    "input": "<i4",
    "cut_count": "<i4",
    "cuts": "<f4",
    "missing_left": "|u1",
    "left": "<i4",
    "right": "<i4",
    "left_share": "<f4",
    "values": "<f8",
    "base": "<f8",
}


class _Manifest(Manifest):
    link: LinkKind
    link_scale: tuple[float, ...] | None
    link_offset: tuple[float, ...] | None


def serialize_forest(forest: Forest) -> tuple[dict[str, Any], dict[str, NDArray]]:
    fields = {"link": forest.link.kind, "link_scale": forest.link.scale, "link_offset": forest.link.offset}
    return fields, {name: array.astype(_ARRAY_TYPES[name]) for name, array in _concatenate_arrays(forest).items()}


def deserialize_forest(manifest_json: bytes, archive: ArchiveReader) -> Forest:
    manifest = _Manifest.model_validate_json(manifest_json)
    arrays = {name: read_array(archive, name, 2 if name == "trees" else 1, kind) for name, kind in _ARRAY_TYPES.items()}
    input_count = len(manifest.inputs)
    output_count = len(manifest.outputs)
    base = arrays["base"]
    for per_output in (base, manifest.link_scale, manifest.link_offset):
        require(per_output is None or len(per_output) == output_count, "it disagrees on the number of outputs")
    require(np.isfinite(base).all(), "a base value is not finite")
    link = LinkFunction(manifest.link, manifest.link_scale, manifest.link_offset)
    require(link.kind != "identity" or link == LinkFunction(), "an identity link has a scale or an offset")
    return Forest(manifest.build_signature(), _split_trees(arrays, input_count, output_count), base, link)


def _concatenate_arrays(forest: Forest) -> dict[str, NDArray]:
    trees = forest.trees
    per_tree = {
        name: [getattr(tree, name) for tree in trees]
        for name in ("input", "cuts", "missing_left", "left", "right", "left_share")
    }
    per_tree["cut_count"] = [np.diff(tree.cut_start) for tree in trees]
    per_tree["values"] = [tree.values.ravel() for tree in trees]
    return {
        "trees": np.reshape([(tree.split_count, tree.first_margin, tree.values.shape[1]) for tree in trees], (-1, 3)),
        **{name: np.concatenate(parts) if parts else np.empty(0) for name, parts in per_tree.items()},
        "base": forest.base,
    }


def _split_trees(arrays: dict[str, NDArray], input_count: int, output_count: int) -> tuple[Tree, ...]:
    splits, first_margins, widths = arrays["trees"].astype(np.int64).T
    require((splits >= 0).all() and (arrays["cut_count"] >= 0).all(), "a count is negative")
    require(
        ((first_margins >= 0) & (widths > 0) & (first_margins + widths <= output_count)).all(),
        "a tree adds to an output that does not exist",
    )
    split_offsets, threshold_offsets, value_offsets = (
        np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        for counts in (splits, arrays["cut_count"], (splits + 1) * widths)
    )
    lengths = dict.fromkeys(("input", "cut_count", "missing_left", "left", "right", "left_share"), split_offsets[-1])
    for name, length in {**lengths, "cuts": threshold_offsets[-1], "values": value_offsets[-1]}.items():
        require(len(arrays[name]) == length, f"{name}.npy does not match the trees")
    require(((arrays["input"] >= 0) & (arrays["input"] < input_count)).all(), "a split tests an unknown input")
    require(((arrays["left_share"] >= 0) & (arrays["left_share"] <= 1)).all(), "a left_share is not in [0, 1]")
    require(np.isfinite(arrays["values"]).all(), "a leaf value is not finite")
    _check_thresholds(arrays["cuts"], arrays["cut_count"])

    trees = []
    for index, (first_margin, width) in enumerate(zip(first_margins, widths, strict=True)):
        start, stop = split_offsets[index : index + 2]
        tree = Tree(
            input=arrays["input"][start:stop],
            cut_start=(threshold_offsets[start : stop + 1] - threshold_offsets[start]).astype(np.int32),
            cuts=arrays["cuts"][threshold_offsets[start] : threshold_offsets[stop]],
            missing_left=arrays["missing_left"][start:stop] != 0,
            left=arrays["left"][start:stop],
            right=arrays["right"][start:stop],
            left_share=arrays["left_share"][start:stop],
            values=arrays["values"][value_offsets[index] : value_offsets[index + 1]].reshape(-1, width),
            first_margin=int(first_margin),
        )
        require(_is_valid_tree(tree), f"the splits of tree {index} do not form a tree")
        trees.append(tree)
    return tuple(trees)


def _check_thresholds(thresholds: NDArray[np.float32], counts: NDArray[np.int32]) -> None:
    require(
        ((thresholds < np.inf) & ~((thresholds == 0) & np.signbit(thresholds))).all(),
        "a threshold is NaN, +inf or -0.0",
    )
    split_indices = np.repeat(np.arange(len(counts)), counts)
    require(
        ((thresholds[1:] > thresholds[:-1]) | (np.diff(split_indices) > 0)).all(), "a split's thresholds do not ascend"
    )


def _is_valid_tree(tree: Tree) -> bool:
    """Whether every node except the root has exactly one parent, which precedes it."""
    split_count = tree.split_count
    children = np.concatenate([tree.left, tree.right])
    expected = np.concatenate([np.arange(-split_count - 1, 0), np.arange(1, split_count)])
    after_parent = (children < 0) | (children > np.tile(np.arange(split_count), 2))
    return split_count == 0 or (np.array_equal(np.sort(children), expected) and bool(after_parent.all()))
