"""Fuses SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND, which Keras writes for a dilated convolution."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tflite.file import FileOperator, TfliteModel

RESHAPE_OPERATORS = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")


@dataclass(frozen=True)
class DilatedOptions:
    """The options of a fused convolution, whose input and output have one or two spatial axes."""

    convolution_options: Any
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]


def fuse_dilated_convolutions(file: TfliteModel) -> list[FileOperator]:
    operators = list(file.operators)
    for start in [operator for operator in operators if operator.name == "SPACE_TO_BATCH_ND"]:
        chain = _find_chain(start, operators)
        convolutions = [operator for operator in chain[1:-1] if operator.name not in RESHAPE_OPERATORS]
        if chain[-1].name != "BATCH_TO_SPACE_ND" or len(convolutions) != 1:
            raise _create_unsupported_error()
        convolution = convolutions[0]
        end = chain[-1]
        block, widths, end_block, crops = (file.tensors[n].values for n in (*start.inputs[1:], *end.inputs[1:]))
        if block is None or widths is None or end_block is None or crops is None:
            raise _create_unsupported_error()
        convolution_options = convolution.options
        strides_and_dilations = {
            convolution_options.strideH,
            convolution_options.strideW,
            convolution_options.dilationHFactor,
            convolution_options.dilationWFactor,
        }
        if (
            strides_and_dilations != {1}
            or not convolution_options.padding
            or not np.array_equal(block, end_block)
            or (crops > widths).any()
        ):
            raise _create_unsupported_error()
        options = DilatedOptions(
            convolution_options, tuple(block.tolist()), tuple(map(tuple, (widths - crops).tolist()))
        )
        inputs = (start.inputs[0], *convolution.inputs[1:])
        operators[operators.index(end)] = replace(convolution, inputs=inputs, outputs=end.outputs, options=options)
        operators = [operator for operator in operators if operator not in chain]
    return operators


def _find_chain(start: FileOperator, operators: list[FileOperator]) -> list[FileOperator]:
    """Return the operators from `start` to its first successor that is neither a reshape nor a convolution."""
    chain = [start]
    for operator in operators[operators.index(start) + 1 :]:
        if operator.inputs[:1] == chain[-1].outputs and operator.name != "SHAPE":
            chain.append(operator)
            if operator.name not in RESHAPE_OPERATORS + _CONVOLUTIONS:
                break
    return chain


def _create_unsupported_error() -> UnsupportedError:
    return UnsupportedError("SPACE_TO_BATCH_ND can be exported only as a part of a dilated convolution.")
