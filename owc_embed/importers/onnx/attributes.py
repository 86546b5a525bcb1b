"""The known opsets and node attributes. Any other is rejected by name."""

from typing import Any

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.onnx.traversal import DOMAINS, decode_attributes, describe_node, list_required_nodes

MAXIMUM_OPSETS = {"": 29, "ai.onnx": 29, "ai.onnx.ml": 5}

_WINDOW = "auto_pad dilations kernel_shape pads strides"
_TREE_NODES = (
    "nodes_falsenodeids nodes_featureids nodes_missing_value_tracks_true nodes_modes nodes_truenodeids post_transform"
)
_LEGACY_TREES = (
    f"{_TREE_NODES} base_values base_values_as_tensor nodes_nodeids nodes_treeids nodes_values nodes_values_as_tensor"
)

# For each operator, the attributes that its lowering or onnx's reference evaluator applies, or that shapes imply.
HANDLED_ATTRIBUTES: dict[str, str] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Min", "Max", "Equal", "Where", "MatMul"), ""),
    **dict.fromkeys(("Exp", "Log", "Sqrt", "Reciprocal", "Floor", "Ceil", "Relu", "PRelu", "Sigmoid", "Tanh"), ""),
    **dict.fromkeys(("Identity", "Dropout", "CastLike", "Expand", "Size", "ArrayFeatureExtractor", "ZipMap"), ""),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), ""),
    **dict.fromkeys(("Concat", "Flatten", "Gather", "Softmax"), "axis"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    **dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceProd", "ReduceSum"), "axes keepdims noop_with_empty_axes"),
    "ArgMax": "axis keepdims",
    "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "BatchNormalization": "epsilon training_mode",
    "Cast": "to",
    "Clip": "max min",
    "Constant": "value value_float value_floats value_int value_ints value_string value_strings",
    "ConstantOfShape": "value",
    "Conv": f"{_WINDOW} group",
    "Gemm": "alpha beta transA transB",
    "LeakyRelu": "alpha",
    "MaxPool": f"{_WINDOW} ceil_mode",
    "Mod": "fmod",
    "Pad": "mode pads value",
    "Range": "stash_type",
    "Reshape": "allowzero",
    "Shape": "end start",
    "Slice": "axes ends starts",
    "Split": "axis num_outputs split",
    "Transpose": "perm",
    "Imputer": "imputed_value_floats replaced_value_float",
    "LinearClassifier": "classlabels_ints classlabels_strings coefficients intercepts post_transform",
    "LinearRegressor": "coefficients intercepts post_transform targets",
    "Normalizer": "norm",
    "Scaler": "offset scale",
    "SVMRegressor": "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
    "TreeEnsemble": (
        f"{_TREE_NODES} aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
        "nodes_splits nodes_trueleafs tree_roots"
    ),
    "TreeEnsembleClassifier": (
        f"{_LEGACY_TREES} class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
        "classlabels_int64s classlabels_strings"
    ),
    "TreeEnsembleRegressor": (
        f"{_LEGACY_TREES} aggregate_function n_targets target_ids target_nodeids target_treeids target_weights "
        "target_weights_as_tensor"
    ),
}

IRRELEVANT_ATTRIBUTES: dict[str, str] = {
    "BatchNormalization": "momentum",  # training only
    "Dropout": "ratio seed",  # training only
    **dict.fromkeys(("Cast", "CastLike"), "round_mode saturate"),  # 8-bit float types only
    "Imputer": "replaced_value_int64",  # integer inputs only
    "LinearClassifier": "multi_class",  # describes the fit; post_transform defines the scores
    "MaxPool": "storage_order",  # affects only the Indices output, which is rejected
    "ZipMap": "classlabels_int64s classlabels_strings",  # dictionary keys for scores that are exported as an array
    **dict.fromkeys(
        ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"), "nodes_hitrates nodes_hitrates_as_tensor"
    ),
}

# Attributes that are accepted only with these values.
ALLOWED_VALUES: dict[str, tuple[object, ...]] = {
    "auto_pad": ("NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"),
    "is_test": (1,),
    "kernel_type": ("LINEAR", "POLY", "RBF", "SIGMOID"),
    "select_last_index": (0,),
    "spatial": (1,),
}


def check_opsets(model: Any) -> None:
    """Reject an opset above `MAXIMUM_OPSETS`, which could redefine an operator without changing its attributes."""
    for opset in model.opset_import:
        if opset.version > (maximum := MAXIMUM_OPSETS.get(opset.domain, opset.version)):
            raise UnsupportedError(
                f"The ONNX model uses opset {opset.version} of {opset.domain or 'ai.onnx'}, and the latest that is "
                f"supported is {maximum}. Export the model with that opset or an earlier one."
            )


def check_attributes(graph: Any) -> None:
    """Checks the supported operators that the outputs of `graph` depend on. `lower_graph` rejects the others."""
    for node in list_required_nodes(graph, [output.name for output in graph.output]):
        if node.domain not in DOMAINS or node.op_type not in HANDLED_ATTRIBUTES:
            continue
        known_names = f"{HANDLED_ATTRIBUTES[node.op_type]} {IRRELEVANT_ATTRIBUTES.get(node.op_type, '')}".split()
        for name in (attribute.name for attribute in node.attribute):
            if name in ALLOWED_VALUES:
                if (value := decode_attributes(node)[name]) not in ALLOWED_VALUES[name]:
                    raise UnsupportedError(
                        f"{describe_node(node)} cannot be exported: its attribute {name} is {value!r}, and must be "
                        f"{' or '.join(map(repr, ALLOWED_VALUES[name]))}."
                    )
            elif name not in known_names:
                raise UnsupportedError(
                    f"{describe_node(node)} cannot be exported: its attribute {name} is unsupported."
                )
