"""Lowers each supported Keras layer to graph operators."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.keras.config import check_config
from owc_embed.importers.networks import windows
from owc_embed.importers.networks.layout import BinaryKind, LayoutBuilder, View
from owc_embed.ir import ops

_ACTIVATIONS = {
    "relu": ops.Unary("relu"),
    "relu6": ops.Unary("relu6"),
    "hard_tanh": ops.Unary("relu1"),
    "leaky_relu": ops.Unary("leaky_relu", 0.2),
    "tanh": ops.Unary("tanh"),
    "sigmoid": ops.Unary("sigmoid"),
    "exponential": ops.Unary("exp"),
}


def is_from_keras(definition: Any) -> bool:
    """Return whether the class or function `definition` is defined by Keras, and not by a user under the same name."""
    return str(getattr(definition, "__module__", "")).startswith("keras.")


def _to_array(variable: Any) -> NDArray[np.float64]:
    import keras

    return np.asarray(keras.ops.convert_to_numpy(variable), np.float64)


def _get_bias(layer: Any, output_count: int) -> NDArray[np.float64]:
    return _to_array(layer.bias) if layer.use_bias else np.zeros(output_count)


def _lower_activation(builder: LayoutBuilder, layer: Any, x: View) -> View:
    name = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    if is_from_keras(type(layer.activation)) and name in LAYER_LOWERINGS:
        check_config(name, layer.activation.get_config())
        return LAYER_LOWERINGS[name](builder, layer.activation, x)
    if not is_from_keras(layer.activation) or name not in (*_ACTIVATIONS, "linear", "softmax"):
        raise UnsupportedError(f"its activation is {name}. Use Keras's {', '.join(_ACTIVATIONS)} or softmax")
    if name == "softmax":
        return builder.add_along_axis(ops.Softmax(), x, _get_single_axis(-1, x))
    return x if name == "linear" else builder.add_unary(_ACTIVATIONS[name], x)


def _lower_relu(builder: LayoutBuilder, layer: Any, x: View) -> View:
    match layer.threshold, layer.negative_slope, layer.max_value:
        case 0, 0, None | 6:
            return builder.add_unary(ops.Unary("relu6" if layer.max_value else "relu"), x)
        case 0, _, None:
            return _lower_leaky_relu(builder, layer, x)
    raise UnsupportedError(
        f"it has threshold={layer.threshold}, negative_slope={layer.negative_slope} and max_value={layer.max_value}. "
        "Only the defaults, max_value=6 alone or negative_slope alone are supported"
    )


def _lower_leaky_relu(builder: LayoutBuilder, layer: Any, x: View) -> View:
    return builder.add_unary(ops.Unary("leaky_relu", float(layer.negative_slope)), x)


def _lower_softmax(builder: LayoutBuilder, layer: Any, x: View) -> View:
    return builder.add_along_axis(ops.Softmax(), x, _get_single_axis(layer.axis, x))


def _get_single_axis(axes: Any, x: View) -> int:
    if np.size(axes) != 1 or np.ravel(axes)[0] % len(x.shape) == 0:
        raise UnsupportedError(f"its axis is {axes}, and only one axis other than the batch axis is supported")
    return int(np.ravel(axes)[0])


def _lower_dense(builder: LayoutBuilder, layer: Any, x: View) -> View:
    return _lower_activation(
        builder, layer, builder.add_dense(x, _to_array(layer.kernel).T, _get_bias(layer, layer.units))
    )


def _to_channels_last(layer: Any, x: View) -> View:
    return x.move_axis(1, -1) if layer.data_format == "channels_first" else x


def _to_layer_format(layer: Any, x: View) -> View:
    return x.move_axis(-1, 1) if layer.data_format == "channels_first" else x


def _apply_padding(layer: Any, window: ops.Window, x: View) -> ops.Window:
    if layer.padding == "causal":
        return replace(window, padding=((window.reach[0] - 1, 0), (0, 0)))
    return windows.apply_same_padding(window, x) if layer.padding == "same" else window


def _create_convolution_window(layer: Any, x: View) -> ops.Window:
    return _apply_padding(layer, windows.create_window(layer.kernel_size, layer.strides, layer.dilation_rate), x)


def _to_grouped_kernel(depthwise_kernel: Any) -> NDArray[np.float64]:
    """Convert (*size, channels, multiplier) to (*size, 1, outputs), the kernel with one group for each channel."""
    kernel = _to_array(depthwise_kernel)
    return kernel.reshape(*kernel.shape[:-2], 1, -1)


def _add_output_convolution(builder: LayoutBuilder, layer: Any, x: View, kernel: NDArray, window: ops.Window) -> View:
    """Convolve the channels-last `x`, then apply the bias, data format and activation of `layer`."""
    x = windows.add_convolution(builder, x, np.moveaxis(kernel, -1, 0), _get_bias(layer, kernel.shape[-1]), window)
    return _lower_activation(builder, layer, _to_layer_format(layer, x))


def _lower_convolution(builder: LayoutBuilder, layer: Any, x: View) -> View:
    x = _to_channels_last(layer, x)
    return _add_output_convolution(builder, layer, x, _to_array(layer.kernel), _create_convolution_window(layer, x))


def _lower_depthwise_convolution(builder: LayoutBuilder, layer: Any, x: View) -> View:
    x = _to_channels_last(layer, x)
    window = _create_convolution_window(layer, x)
    return _add_output_convolution(builder, layer, x, _to_grouped_kernel(layer.kernel), window)


def _lower_separable_convolution(builder: LayoutBuilder, layer: Any, x: View) -> View:
    x = _to_channels_last(layer, x)
    window = _create_convolution_window(layer, x)
    kernel = _to_grouped_kernel(layer.depthwise_kernel)
    x = windows.add_convolution(builder, x, np.moveaxis(kernel, -1, 0), np.zeros(kernel.shape[-1]), window)
    return _add_output_convolution(builder, layer, x, _to_array(layer.pointwise_kernel), ops.Window((1, 1)))


def _lower_pooling(kind: Literal["max", "average"], builder: LayoutBuilder, layer: Any, x: View) -> View:
    x = _to_channels_last(layer, x)
    window = _apply_padding(layer, windows.create_window(layer.pool_size, layer.strides), x)
    return _to_layer_format(layer, windows.add_pooling(builder, x, kind, window))


def _lower_global_pooling(kind: Literal["max", "average"], builder: LayoutBuilder, layer: Any, x: View) -> View:
    x = _to_channels_last(layer, x)
    x = windows.add_global_max_pooling(builder, x) if kind == "max" else builder.add_mean(x, range(1, len(x.shape) - 1))
    return _to_layer_format(layer, x) if layer.keepdims else x.reshape((1, -1))


def _lower_zero_padding(builder: LayoutBuilder, layer: Any, x: View) -> View:
    widths = [(0, 0), *np.reshape(layer.padding, (-1, 2)).tolist(), (0, 0)]
    return _to_layer_format(layer, builder.add_padding(_to_channels_last(layer, x), widths))


def _check_broadcast(*operands: Any) -> tuple[Any, ...]:
    """Returns `operands`, if NumPy broadcasting aligns the batch axis of each view with no other axis."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if shape[0] != 1 or any(isinstance(operand, View) and len(operand.shape) < len(shape) for operand in operands):
        raise UnsupportedError("it broadcasts the batch axis against another axis, which mixes the rows of a batch")
    return operands


def _lower_merge(kind: BinaryKind, builder: LayoutBuilder, layer: Any, *operands: Any) -> View:
    """`operands` is one list of views for a layer, or two views or constants for an operation such as `x + y`."""
    if len(operands) > 1:
        return builder.add_binary(
            kind, *_check_broadcast(*(x if isinstance(x, View) else _to_array(x) for x in operands))
        )
    rank = max(len(x.shape) for x in operands[0])
    expanded_views = [x.reshape((1,) * (rank - len(x.shape)) + x.shape) for x in operands[0]]
    return reduce(partial(builder.add_binary, kind), expanded_views)


def _lower_average(builder: LayoutBuilder, layer: Any, views: list[View]) -> View:
    return builder.add_affine(_lower_merge("add", builder, layer, views), scale=1 / len(views))


def _lower_batch_normalization(builder: LayoutBuilder, layer: Any, x: View) -> View:
    scale = (_to_array(layer.gamma) if layer.scale else 1.0) / np.sqrt(_to_array(layer.moving_variance) + layer.epsilon)
    offset = _to_array(layer.beta) if layer.center else 0.0
    axis = _get_single_axis(layer.axis, x)
    return builder.add_affine(x.move_axis(axis, -1), _to_array(layer.moving_mean), scale, offset).move_axis(-1, axis)


def _lower_normalization(builder: LayoutBuilder, layer: Any, x: View) -> View:
    import keras

    mean = _to_array(layer.mean)
    std = np.maximum(np.sqrt(_to_array(layer.variance)), keras.config.epsilon())
    _check_broadcast(x, mean, std)
    return builder.add_affine(x, 0.0, std, mean) if layer.invert else builder.add_affine(x, mean, 1 / std)


def _lower_rescaling(builder: LayoutBuilder, layer: Any, x: View) -> View:
    import keras

    scale = np.asarray(layer.scale, np.float32)
    if scale.ndim and keras.config.image_data_format() == "channels_first":
        scale = scale.reshape(scale.shape + (1,) * (3 - scale.ndim))
    offset = np.asarray(layer.offset, np.float32)
    _check_broadcast(x, scale, offset)
    return builder.add_affine(x, 0.0, scale, offset)


_SPATIAL_LOWERINGS: dict[str, Callable[..., View]] = {
    "Conv": _lower_convolution,
    "DepthwiseConv": _lower_depthwise_convolution,
    "SeparableConv": _lower_separable_convolution,
    "MaxPooling": partial(_lower_pooling, "max"),
    "AveragePooling": partial(_lower_pooling, "average"),
    "GlobalMaxPooling": partial(_lower_global_pooling, "max"),
    "GlobalAveragePooling": partial(_lower_global_pooling, "average"),
    "ZeroPadding": _lower_zero_padding,
}
_IDENTITY_LAYERS = (
    "Identity", "Dropout", "SpatialDropout1D", "SpatialDropout2D", "AlphaDropout", "GaussianDropout", "GaussianNoise",
    "ActivityRegularization",
)  # fmt: skip
LAYER_LOWERINGS: dict[str, Callable[..., View]] = {
    "Dense": _lower_dense,
    **{f"{name}{rank}D": lowering for name, lowering in _SPATIAL_LOWERINGS.items() for rank in (1, 2)},
    "Add": partial(_lower_merge, "add"),
    "Subtract": partial(_lower_merge, "subtract"),
    "Multiply": partial(_lower_merge, "multiply"),
    "Average": _lower_average,
    "Concatenate": lambda builder, layer, views: builder.add_concatenation(
        views, _get_single_axis(layer.axis, views[0])
    ),
    "Reshape": lambda builder, layer, x: x.reshape((1, *layer.target_shape)),
    "Flatten": lambda builder, layer, x: _to_channels_last(layer, x).reshape((1, -1)),
    "Permute": lambda builder, layer, x: x.transpose((0, *layer.dims)),
    "BatchNormalization": _lower_batch_normalization,
    "Normalization": _lower_normalization,
    "Rescaling": _lower_rescaling,
    "Activation": _lower_activation,
    "ReLU": _lower_relu,
    "LeakyReLU": _lower_leaky_relu,
    "Softmax": _lower_softmax,
    **dict.fromkeys(_IDENTITY_LAYERS, lambda builder, layer, x: x),
}
# Keras records `x + y` as an operation, not a layer. Other operations share names with layers, but not attributes.
OPERATIONS = ("Add", "Subtract", "Multiply")
