"""Lowers LightGBM models from their text dump."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.schemas import lightgbm as schemas
from owc_embed.importers.sklearn.classes import describe_estimator, identify_class
from owc_embed.importers.sklearn.encoding import trace_pandas_categories
from owc_embed.importers.tracing.ensemble import (
    Ensemble,
    FeatureTree,
    NodeArrays,
    decode_bitset,
    truncate_category_codes,
)
from owc_embed.importers.tracing.features import Feature, FeatureTable
from owc_embed.ir.forest import LinkFunction, LinkKind

WRAPPERS = ("LGBMRegressor", "LGBMClassifier", "LGBMRanker")
_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    "multiclass": "softmax",
}
_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM treats a magnitude up to this value as zero

# The bits of decision_type.
_CATEGORICAL = 1
_DEFAULT_LEFT = 2
_ZERO_IS_MISSING = 4
_NAN_IS_MISSING = 8


@dataclass(frozen=True)
class ModelText:
    """The sections of a LightGBM text dump."""

    header: dict[str, str]
    blocks: list[dict[str, str]]  # one for each tree
    declared_categorical: list[int]
    pandas_categories: list[list[Any]]

    @classmethod
    def parse(cls, text: str) -> ModelText:
        body, end, tail = text.partition("\nend of trees")
        categories = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
        if not end or not (categories or tail.rstrip().endswith("end of parameters")):
            raise OwcError("The model is corrupt: its text dump is truncated.")
        header, *blocks = (
            dict(line.partition("=")[::2] for line in block.split("\n")[1:] if line) for block in body.split("\nTree=")
        )
        schemas.HEADER.validate_fields("The header of LightGBM's dump", header)
        options = [option.partition(":")[0] for option in header.get("objective", "").split()[1:]]
        schemas.OBJECTIVE_OPTIONS.validate_names("LightGBM's objective", options)
        schemas.TREE.validate_names("A tree in LightGBM's dump", (key for block in blocks for key in block))
        declared = re.search(r"^\[categorical_feature: (\d+(,\d+)*)\]", tail, re.MULTILINE)
        return cls(
            header,
            blocks,
            sorted(map(int, declared[1].split(","))) if declared else [],
            (categories and json.loads(categories[1])) or [],
        )

    @property
    def column_count(self) -> int:
        return int(self.header["max_feature_idx"]) + 1

    @property
    def margin_count(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    def build_trees(self) -> list[FeatureTree]:
        """Return the trees. Feature `column_count + i` is column i with zero treated as missing."""
        if (
            self.margin_count != int(self.header["num_class"])
            or self.margin_count < 1
            or len(self.blocks) % self.margin_count
        ):
            raise OwcError("The model is corrupt: its tree count does not match num_class.")
        return [
            _parse_nodes(block, self.column_count).build_tree(2 * self.column_count, index % self.margin_count)
            for index, block in enumerate(self.blocks)
        ]

    def render_validated_text(self) -> str:
        """Return a dump that LightGBM can load without aborting the process on an error.

        It omits `tree_sizes`, with which LightGBM parses trees in threads that abort on an error. It omits all
        parameters but `categorical_feature`, because LightGBM does not validate their syntax.
        """
        self.build_trees()
        if any(len(self.header[name].split(" ")) != self.column_count for name in ("feature_names", "feature_infos")):
            raise OwcError("The model is corrupt: feature_names or feature_infos does not match max_feature_idx.")
        if not all(0 <= column < self.column_count for column in self.declared_categorical):
            raise OwcError("The model is corrupt: it declares a categorical column that does not exist.")
        classes = re.search(r"^multiclass.* num_class:(\S*)", self.header.get("objective", ""))
        if self.header.get("objective") == "" or (classes and classes[1] != str(self.margin_count)):
            raise OwcError("The model is corrupt: its objective does not match its trees.")

        def render_section(heading: str, fields: dict[str, str]) -> str:
            lines = [f"{key}={value}" if key != "average_output" else key for key, value in fields.items()]
            return "\n".join([heading, *(line for line in lines if not line.startswith("tree_sizes=")), "\n"])

        declared = ",".join(map(str, self.declared_categorical))
        return (
            render_section("tree", self.header)
            + "".join(render_section(f"Tree={index}", block) for index, block in enumerate(self.blocks))
            + "end of trees\n\n"
            + (f"parameters:\n[categorical_feature: {declared}]\n\nend of parameters\n\n" if declared else "")
            + f"pandas_categorical:{json.dumps(self.pandas_categories or None)}\n"
        )


def lower_lightgbm(model: Any, table: FeatureTable) -> Ensemble:
    wrapper = identify_class(model, WRAPPERS)
    if wrapper:
        _validate_parameters(model)
    text = ModelText.parse((model.booster_ if wrapper else model).model_to_string())  # stops at best_iteration
    objective, *options = text.header.get("objective", "custom").split()
    if objective not in _LINKS:
        raise UnsupportedError(f"LightGBM's objective {objective} is not supported. Use one of {', '.join(_LINKS)}.")
    link = LinkFunction("signed_square" if "sqrt" in options else _LINKS[objective])

    trees = text.build_trees()
    ensemble = Ensemble(
        _trace_features(text, table, trees), trees, np.zeros(text.margin_count), link, describe_estimator(model)
    )
    factor = next((float(option.partition(":")[2]) for option in options if option.startswith("sigmoid:")), 1.0)
    if "average_output" in text.header:
        factor /= max(1, len(trees) // text.margin_count)
    ensemble = ensemble.rescale_margins(factor)

    if wrapper != "LGBMClassifier" and (wrapper or objective not in ("binary", "multiclass", "multiclassova")):
        return ensemble
    if link.kind not in ("sigmoid", "softmax"):
        raise UnsupportedError(
            f"{describe_estimator(model)} has the objective {objective}, which gives no probabilities. Use binary or "
            "multiclass."
        )
    ensemble = ensemble.expand_to_two_classes() if text.margin_count == 1 else ensemble
    classes = model.classes_ if wrapper else range(len(ensemble.base))
    if len(classes) != len(ensemble.base):
        raise UnsupportedError(
            f"{describe_estimator(model)} has {len(classes)} classes but {len(ensemble.base)} outputs. Fit it on "
            "every class."
        )
    return replace(ensemble, classes=classes)


def _validate_parameters(model: Any) -> None:
    """Check the parameters that a wrapper passes to predict(). LightGBM ignores the names that it does not define."""
    from lightgbm.basic import _ConfigAliases

    parameters = model.get_params()
    aliases = _ConfigAliases._get_all_param_aliases()
    schemas.PARAMETERS.validate_names(
        describe_estimator(model), (name for name in aliases if parameters.keys() & aliases[name])
    )
    if parameters.get("pred_early_stop"):
        raise UnsupportedError(f"{describe_estimator(model)} skips trees when it predicts. Set pred_early_stop=False.")


def _parse_nodes(block: dict[str, str], column_count: int) -> NodeArrays:
    """Return the nodes of the tree section `block`, with the splits before the leaves."""
    if block.get("is_linear", "0") != "0":
        raise UnsupportedError("LightGBM's linear_tree puts a linear model in each leaf. Fit with linear_tree=False.")
    leaf_count = int(block["num_leaves"])
    split_count = leaf_count - 1

    def parse_array(name: str, length: int, dtype: DTypeLike = np.intp) -> NDArray:
        array = np.array(block[name].split() if length else [], dtype)
        if len(array) != length:
            raise OwcError(f"The model is corrupt: a tree has {len(array)} values of {name}, not {length}.")
        return array

    def pad_with_leaves(splits: NDArray) -> NDArray:
        return np.concatenate([splits, np.full(leaf_count, -1, splits.dtype)])

    leaf_values = parse_array("leaf_value", leaf_count, np.float64)
    decision_types = parse_array("decision_type", split_count)
    column = parse_array("split_feature", split_count)
    threshold = parse_array("threshold", split_count, np.float64)
    left = parse_array("left_child", split_count)
    right = parse_array("right_child", split_count)
    if ((column >= column_count) | (left >= split_count) | (right >= split_count)).any():
        raise OwcError("The model is corrupt: a split refers to a column or node that does not exist.")
    if len(
        unknown_kinds := decision_types[(decision_types < 0) | (decision_types >= _ZERO_IS_MISSING | _NAN_IS_MISSING)]
    ):
        raise UnsupportedError(f"A LightGBM tree has decision_type={unknown_kinds[0]}, which is not supported.")
    is_categorical = decision_types & _CATEGORICAL != 0
    categories = {}
    if (set_count := int(block["num_cat"])) or is_categorical.any():
        bounds = parse_array("cat_boundaries", set_count + 1)
        sets = dict(enumerate(np.split(parse_array("cat_threshold", bounds[-1], np.int64), bounds[1:-1])))
        if bounds[0] or (np.diff(bounds) < 0).any():
            raise OwcError("The model is corrupt: cat_boundaries does not ascend from 0.")
        categories = {int(split): decode_bitset(sets[threshold[split]]) for split in np.flatnonzero(is_categorical)}
    # A split without a missing type treats NaN as zero. A categorical split routes NaN right.
    has_default = decision_types & (_ZERO_IS_MISSING | _NAN_IS_MISSING) != 0
    missing_left = np.where(has_default, decision_types & _DEFAULT_LEFT != 0, threshold >= 0) & ~is_categorical
    has_counts = split_count and "leaf_count" in block and "internal_count" in block
    counts = [parse_array("internal_count", split_count), parse_array("leaf_count", leaf_count)] if has_counts else None
    return NodeArrays(
        left=pad_with_leaves(np.where(left < 0, split_count + ~left, left)),
        right=pad_with_leaves(np.where(right < 0, split_count + ~right, right)),
        feature=pad_with_leaves(column + column_count * ((decision_types & _ZERO_IS_MISSING != 0) & ~is_categorical)),
        threshold=pad_with_leaves(threshold),
        missing_left=pad_with_leaves(missing_left),
        weight=np.concatenate(counts) if counts else np.zeros(split_count + leaf_count),
        values=np.concatenate([np.zeros(split_count), leaf_values])[:, None],
        categories=categories,
    )


def _trace_features(text: ModelText, table: FeatureTable, trees: list[FeatureTree]) -> list[Feature]:
    features = list(table.features)
    for column, categories in zip(_find_pandas_columns(text), text.pandas_categories, strict=True):
        features[column] = trace_pandas_categories(features[column], categories)
    split_features = {int(index) for tree in trees for index in tree.feature}

    def trace_feature(index: int) -> Feature:
        feature = features[index % len(features)]
        if index not in split_features:
            return feature
        if index >= len(features):
            return _replace_near_zero(feature, np.nan)
        # LightGBM flushes near-zero values to zero only for dense input.
        return truncate_category_codes(feature if table.sparse else _replace_near_zero(feature, 0.0), trees, index)

    return [trace_feature(index) for index in range(2 * len(features))]


def _replace_near_zero(feature: Feature, replacement: float) -> Feature:
    return feature.compose(
        lambda values: np.where(np.abs(values) <= _ZERO_THRESHOLD, replacement, values),
        [-_ZERO_THRESHOLD, _ZERO_THRESHOLD],
    )


def _find_pandas_columns(text: ModelText) -> Sequence[int]:
    """Infer the column index of each list in `text.pandas_categories`, which the dump does not record."""
    pandas_categories = text.pandas_categories
    infos = text.header["feature_infos"].split()
    categorical = text.declared_categorical or [i for i, info in enumerate(infos) if info[0] not in "[n"]

    def is_compatible(column: int, categories: list[Any]) -> bool:
        seen = [] if infos[column] == "none" else [float(value) for value in infos[column].strip("[]").split(":")]
        return all(value.is_integer() and -1 <= value < len(categories) for value in seen)

    def match_greedily(columns: Sequence[int], category_lists: Sequence[list[Any]]) -> list[int | None]:
        remaining = iter(columns)
        return [
            next((column for column in remaining if is_compatible(column, categories)), None)
            for categories in category_lists
        ]

    # LightGBM treats ordered categories as numeric, so the second attempt considers every column.
    for candidates in (categorical, range(len(infos))):
        earliest = match_greedily(candidates, pandas_categories)
        latest = match_greedily(candidates[::-1], pandas_categories[::-1])[::-1]
        if None not in earliest:
            if earliest != latest:
                break
            return [column for column in earliest if column is not None]
    raise UnsupportedError(
        "This LightGBM model does not record which columns its pandas categories belong to. Make every categorical "
        "column an unordered pandas category, or encode them all with an OrdinalEncoder, and fit again."
    )
