"""Renders the header and the source skeleton that every kind of model shares."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.c.text import create_macro_names
from owc_embed.backends.templates import render_c_template
from owc_embed.ir.floats import to_ordered_keys
from owc_embed.ir.signature import Input, Signature, TensorSpan

_MAX_UNNAMED = 64


@dataclass(frozen=True)
class WorkMember:
    """An array in NAME_work."""

    type: str
    name: str
    length: int

    @property
    def item_size(self) -> int:
        return {"float": 4, "double": 8}.get(self.type) or int(self.type.strip("uint_")) // 8


def render_model_files(
    template: str,
    options: CodegenOptions,
    signature: Signature,
    summary: str,
    work: Sequence[WorkMember],
    header: str = "model/header.h.j2",
    /,
    **values: object,
) -> dict[str, str]:
    """Returns NAME.h and NAME.c by file name. `template` extends model/source.c.j2."""
    name = options.name
    prefix = name.upper()
    used_names = set[str]()
    labels = signature.labels or ()
    # Hundreds of unnamed pixels or samples need no macros.
    is_anonymous = not signature.named and all(column.categories is None for column in signature.inputs)
    inputs = () if is_anonymous and len(signature.inputs) > _MAX_UNNAMED else signature.inputs
    outputs = signature.outputs if signature.named or labels or len(signature.outputs) <= _MAX_UNNAMED else ()
    input_macros = create_macro_names(f"{prefix}_INPUT", (column.name for column in inputs), used_names)
    category_macros = [
        create_macro_names(f"{macro}_IS", column.categories or (), used_names)
        for macro, column in zip(input_macros, inputs, strict=True)
    ]
    output_macros = create_macro_names(f"{prefix}_OUTPUT", outputs, used_names)
    if labels:
        work = [*work, WorkMember("float", "probabilities", len(labels))]
    values |= {"signature": signature, "summary": summary, "text_labels": bool(labels) and isinstance(labels[0], str)}
    values |= {"has_ranges": all(column.seen for column in signature.inputs), "ordered": to_ordered_keys}
    members = _pad_members(work or [WorkMember("uint8_t", "unused", 1)])
    declarations = render_c_template(
        header,
        options,
        inputs=list(zip(inputs, input_macros, category_macros, strict=True)),
        output_macros=output_macros,
        input_tensors=_create_tensor_macros(f"{prefix}_INPUT", signature.input_tensors, used_names),
        output_tensors=_create_tensor_macros(f"{prefix}_OUTPUT", signature.output_tensors, used_names),
        find_numeric_category=_find_numeric_category,
        work=members,
        work_bytes=sum(member.item_size * member.length for member in members),
        **values,
    )
    return {f"{name}.h": declarations, f"{name}.c": render_c_template(template, options, **values)}


def _create_tensor_macros(
    prefix: str, tensors: Sequence[TensorSpan], used_names: set[str]
) -> list[tuple[TensorSpan, str, str]]:
    """Returns each tensor with its offset macro and its size macro, and adds both to `used_names`."""
    names = [tensor.name for tensor in tensors]
    if used_names.intersection(
        create_macro_names(prefix, names, set())
    ):  # for a tensor "x1", NAME_INPUT_X1 is already x[1]
        prefix += "_TENSOR"
    offset_macros = create_macro_names(prefix, names, used_names)
    size_macros = [create_macro_names(macro, ["size"], used_names)[0] for macro in offset_macros]
    return list(zip(tensors, offset_macros, size_macros, strict=True))


def _find_numeric_category(column: Input) -> int | None:
    """Returns the index of the first category of `column` that parses as a number other than that index."""
    for index, category in enumerate(column.categories or ()):
        with suppress(ValueError):
            if float(category.replace(",", ".")) != index:
                return index
    return None


def _pad_members(members: Sequence[WorkMember]) -> list[WorkMember]:
    """Extends each array over the padding after it, so that the struct's size is the same on every ABI."""
    sizes = [member.item_size for member in members]
    padded = []
    end = 0
    for member, alignment in zip(members, [*sizes[1:], max(sizes)], strict=True):
        end += member.item_size * member.length
        padding = -end % alignment
        padded.append(replace(member, length=member.length + padding // member.item_size))
        end += padding
    return padded
