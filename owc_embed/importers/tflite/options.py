"""The known builtin options. Any other option is rejected by name."""

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tflite.file import FileOperator

# The schema's options table for each operator.
OPTIONS_TYPES = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "BATCH_TO_SPACE_ND": "BatchToSpaceNDOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "DEQUANTIZE": "DequantizeOptions",
    "EXPAND_DIMS": "ExpandDimsOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "PACK": "PackOptions",
    "PAD": "PadOptions",
    "PADV2": "PadV2Options",
    "QUANTIZE": "QuantizeOptions",
    "REDUCE_MAX": "ReducerOptions",
    "RESHAPE": "ReshapeOptions",
    "SHAPE": "ShapeOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SPACE_TO_BATCH_ND": "SpaceToBatchNDOptions",
    "SQUEEZE": "SqueezeOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
    "TRANSPOSE": "TransposeOptions",
}

_WINDOW = "fusedActivationFunction strideH strideW"
# For each table, the fields that a lowering applies, or whose unsupported values it rejects.
HANDLED_FIELDS = {
    **dict.fromkeys(("AddOptions", "MulOptions", "SubOptions"), "fusedActivationFunction"),
    **dict.fromkeys(("Conv2DOptions", "DepthwiseConv2DOptions"), f"{_WINDOW} dilationHFactor dilationWFactor"),
    "ConcatenationOptions": "axis fusedActivationFunction",
    "FullyConnectedOptions": "fusedActivationFunction weightsFormat",
    "GatherOptions": "axis batchDims",
    "LeakyReluOptions": "alpha",
    "PackOptions": "axis",
    "Pool2DOptions": f"{_WINDOW} filterHeight filterWidth",
    "SoftmaxOptions": "beta",
    "StridedSliceOptions": "beginMask ellipsisMask endMask newAxisMask offset shrinkAxisMask",
}
IRRELEVANT_FIELDS = (
    # The declared tensors imply these.
    *("depthMultiplier", "keepDims", "keepNumDims", "newShape", "outType", "squeezeDims", "valuesCount"),
    # These apply only to hybrid weights and int16 tensors, which are rejected.
    *("asymmetricQuantizeInputs", "potScaleInt16"),
)
# Fields that are accepted only with these values.
ALLOWED_VALUES: dict[str, tuple[object, ...]] = {
    "padding": (0, 1),  # SAME, VALID
    "quantSpec": (None,),
    "quantizedBiasType": (0, 2),  # unset, INT32
}


def check_options(operator: FileOperator) -> None:
    if reason := _find_unsupported_option(operator):
        raise UnsupportedError(f"The TFLite operator {operator.name} cannot be exported: {reason}.")


def _find_unsupported_option(operator: FileOperator) -> str | None:
    if operator.unknown_options:
        return f"it has {operator.unknown_options}, which is unknown"
    if operator.options is None:
        return None
    options_type = type(operator.options).__name__.removesuffix("T")
    fields = vars(operator.options)
    if fields and options_type != OPTIONS_TYPES.get(operator.name):
        return f"it has {options_type}, which belong to another operator"
    for name, value in fields.items():
        if name in ALLOWED_VALUES:
            if not isinstance(value, int | None) or value not in ALLOWED_VALUES[name]:
                return f"its option {name} has the unsupported value {value}"
        elif name not in (*HANDLED_FIELDS.get(options_type, "").split(), *IRRELEVANT_FIELDS):
            return f"its option {name} is unknown"
    return None
