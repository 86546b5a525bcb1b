"""The metadata of TFLite and ONNX exports, which includes the outcome of their verification."""

from owc_embed.common.record import Record
from owc_embed.components.model.comparison import OutputComparison
from owc_embed.components.model.metadata import QuantizationLoss, VectorMetadata


class TfliteMetadata(Record):
    source: str
    bytes: int
    quantization: QuantizationLoss | None
    usage: dict[str, object]  # the contents of NAME.json
    notes: list[str]
    rows: int
    bit_exact_with: str  # the runtime that reproduced the integer model
    litert_max_steps: int  # LiteRT's largest difference from it, in LSB


class RuntimeComparison(OutputComparison):
    compiler: str  # the runtime and its version


class OnnxMetadata(VectorMetadata):
    runtime: str
    opset: int
    bytes: int
    host: RuntimeComparison
