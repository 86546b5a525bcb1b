"""The known layer configuration keys. Any other key is rejected by name."""

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.schemas.schema import LibraryRecord

_CONVOLUTION = "activation data_format dilation_rate kernel_size padding strides use_bias"
_SPATIAL_KEYS = {
    "Conv": f"{_CONVOLUTION} filters groups",
    "DepthwiseConv": f"{_CONVOLUTION} depth_multiplier",
    "SeparableConv": f"{_CONVOLUTION} depth_multiplier filters",
    **dict.fromkeys(("MaxPooling", "AveragePooling"), "data_format padding pool_size strides"),
    **dict.fromkeys(("GlobalMaxPooling", "GlobalAveragePooling"), "data_format keepdims"),
    "ZeroPadding": "data_format padding",
}
_LORA = "lora_alpha lora_rank"  # `layer.kernel` includes the low-rank update

# For each layer, the keys that its lowering applies, or that the shapes of its weights imply.
HANDLED_KEYS: dict[str, str] = {
    **{f"{name}{rank}D": keys for name, keys in _SPATIAL_KEYS.items() for rank in (1, 2)},
    **{f"Conv{rank}D": f"{_SPATIAL_KEYS['Conv']} {_LORA}" for rank in (1, 2)},
    "Activation": "activation",
    "BatchNormalization": "axis center epsilon scale",
    "Concatenate": "axis",
    "Dense": f"activation units use_bias {_LORA}",
    "Flatten": "data_format",
    "InputLayer": "batch_shape batch_size input_tensor shape",
    "LeakyReLU": "negative_slope",
    "Normalization": "axis invert mean variance",
    "Permute": "dims",
    "ReLU": "max_value negative_slope threshold",
    "Rescaling": "offset scale",
    "Reshape": "target_shape",
    "Softmax": "axis",
}
_COMMON_KEYS = ("autocast", "dtype", "input_dim", "input_shape", "name", "trainable")

# A key with one of these suffixes affects training only.
TRAINING_SUFFIXES = ("_constraint", "_initializer", "_regularizer")
# For each layer, the keys that cannot affect inference on dense inputs.
IRRELEVANT_KEYS: dict[str, str] = {
    **dict.fromkeys(("AlphaDropout", "Dropout", "GaussianDropout", "SpatialDropout1D"), "noise_shape rate seed"),
    "SpatialDropout2D": "data_format noise_shape rate seed",
    "InputLayer": "optional ragged sparse",
    "GaussianNoise": "seed stddev",
    "ActivityRegularization": "l1 l2",
    "BatchNormalization": "momentum renorm renorm_clipping renorm_momentum synchronized",
}

# Keys that are accepted only with these values, in a layer that does not handle them.
ALLOWED_VALUES: dict[str, tuple[object, ...]] = {
    "groups": (1,),
    "quantization_config": (None,),
    "virtual_batch_size": (None,),
}


def is_accepted(kind: str, key: str) -> bool:
    """Whether a layer of class `kind` is accepted with any value of `key`."""
    listed_keys = f"{HANDLED_KEYS.get(kind, '')} {IRRELEVANT_KEYS.get(kind, '')}".split()
    return key in (*_COMMON_KEYS, *listed_keys) or key.endswith(TRAINING_SUFFIXES)


def check_config(kind: str, config: LibraryRecord) -> None:
    """Reject an unknown key or value in `config`. The caller adds the layer name with `attach_error_context`."""
    for key, value in config.items():
        if is_accepted(kind, key):
            continue
        if key not in ALLOWED_VALUES:
            raise UnsupportedError(f"its configuration key {key!r} is unknown")
        if value not in ALLOWED_VALUES[key]:
            raise UnsupportedError(f"its {key} is {value!r}, and must be {ALLOWED_VALUES[key][0]}")
