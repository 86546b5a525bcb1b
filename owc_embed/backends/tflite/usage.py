"""Describes how to quantise the inputs of a .tflite file and dequantise its outputs."""

import math
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from owc_embed.backends.tflite.float_terms import Term, trace_terms
from owc_embed.common.errors import UnsupportedError, format_option
from owc_embed.ir.graph import Graph, Tensor
from owc_embed.ir.signature import Label


class _UsageModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ElementScaling(_UsageModel):
    name: str
    index: int | None = None  # set for an output: the element of the int8 tensor
    centre: float
    gain: float
    offset: float
    if_missing: float | None = None
    missing_marker: float | None = None
    function: str | None = None


class TensorUsage(_UsageModel):
    """Has `names` if `scale` and `zero_point` suffice, and otherwise `values`."""

    shape: list[int]
    scale: float
    zero_point: int
    rule: str
    names: list[str] | None = None
    if_missing: list[float | None] | None = None
    values: list[ElementScaling] | None = None


class TfliteUsage(_UsageModel):
    input: TensorUsage
    output: TensorUsage
    labels: list[Label] | None

    def to_dict(self) -> dict[str, object]:
        """Returns the content of NAME.json, which omits the fields that do not apply, except `labels`."""
        return self.model_dump(exclude_none=True) | {"labels": self.labels}

    def list_scaled_tensors(self) -> dict[Literal["input", "output"], TensorUsage]:
        """Returns the tensors that need per-element constants."""
        tensors: dict[Literal["input", "output"], TensorUsage] = {"input": self.input, "output": self.output}
        return {role: tensor for role, tensor in tensors.items() if tensor.values is not None}

    def format_notes(self) -> list[str]:
        return [
            f"The file's {role} scale and zero point are not sufficient: each {role} has its own constants. "
            f"Use {tensor.rule}."
            for role, tensor in self.list_scaled_tensors().items()
        ]


def describe_usage(graph: Graph, first: int, last: int) -> TfliteUsage:
    """Describes a file that contains the tensors `first` to `last` of `graph`."""
    labels = graph.signature.labels
    return TfliteUsage(
        input=_describe_input(graph, first),
        output=_describe_output(graph, last),
        labels=None if labels is None else list(labels),
    )


def _describe_input(graph: Graph, first: int) -> TensorUsage:
    terms = trace_terms(graph, 0, graph.nodes[first - 1].inputs[0])
    if functions := {term.function for term in terms if term.function}:
        raise UnsupportedError(
            f"A fully int8 TFLite file cannot apply {min(functions)} to its inputs. Use "
            f"{format_option('target', 'c')}, or fit the model on preprocessed columns."
        )
    tensor = graph.tensors[first]
    names = [column.name for column in graph.signature.inputs]
    # Imputing NaN alone keeps the standard rule, since a user without missing values needs no constants.
    fills = [term.missing[1] if term.missing and math.isnan(term.missing[0]) else None for term in terms]
    scalings = [term if fill is None else replace(term, missing=None) for term, fill in zip(terms, fills, strict=True)]
    if _is_identity(scalings, graph.input.size):
        rule = "q[i] = clip(round(x[i] / scale) + zero_point, -128, 127)"
        has_fills = any(fill is not None for fill in fills)
        return _describe_tensor(tensor, rule, names=names, if_missing=fills if has_fills else None)
    rule = "q[i] = clip(round(((x[name] - centre) * gain + offset) / scale) + zero_point, -128, 127)"
    return _describe_tensor(tensor, rule, values=[_describe_element(names[term.index], None, term) for term in terms])


def _describe_output(graph: Graph, last: int) -> TensorUsage:
    tensor = graph.tensors[last]
    value_range = ((-128 - tensor.zero_point) * tensor.scale, (127 - tensor.zero_point) * tensor.scale)
    terms = trace_terms(graph, last + 1, len(graph.nodes), value_range)
    names = graph.signature.outputs
    if _is_identity(terms, tensor.size):
        return _describe_tensor(tensor, "y[i] = (q[i] - zero_point) * scale", names=list(names))
    rule = "y[name] = ((q[index] - zero_point) * scale - centre) * gain + offset, then any function"
    values = [_describe_element(name, term.index, term) for name, term in zip(names, terms, strict=True)]
    return _describe_tensor(tensor, rule, values=values)


def _is_identity(terms: list[Term], size: int) -> bool:
    return not terms or terms == [Term(index) for index in range(size)]


def _describe_tensor(tensor: Tensor, rule: str, **fields: object) -> TensorUsage:
    quantization = {"shape": [1, *tensor.shape], "scale": tensor.scale, "zero_point": tensor.zero_point}
    return TensorUsage.model_validate(quantization | {"rule": rule} | fields)


def _describe_element(name: str, index: int | None, term: Term) -> ElementScaling:
    marker, fill = term.missing or (math.nan, None)
    return ElementScaling(
        name=name,
        index=index,
        centre=term.centre,
        gain=term.gain,
        offset=term.offset,
        if_missing=fill,
        missing_marker=None if math.isnan(marker) else marker,
        function=term.function,
    )
