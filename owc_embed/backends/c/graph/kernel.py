"""The input and the result of lowering one operator to a C kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from owc_embed.cpus import Cpu
from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor

Real = Literal["float", "double"]


@dataclass(frozen=True)
class KernelOptions:
    cpu: Cpu
    for_speed: bool = True
    real: Real = "float"  # of the graph's float tensors; double where float32 would miss the tolerance
    n_weights: int = 0  # in the whole graph, for kernels that can trade flash for speed
    is_quantized: bool = False  # scaling must then give the same bits on every CPU
    cycles_per_byte: float = 0.0  # that a byte of code must save, for kernels that can unroll


@dataclass(frozen=True)
class Layer:
    op: ops.Op
    inputs: tuple[Tensor, ...]
    output: Tensor
    options: KernelOptions

    def describe_operator(self) -> str:
        """Returns the operator's type, then its kind and its activation if it has them."""
        details = (getattr(self.op, field_name, "none") for field_name in ("kind", "activation"))
        return ", ".join([type(self.op).__name__, *(detail for detail in details if detail != "none")])

    def get_c_type(self, tensor: Tensor) -> str:
        return f"{tensor.dtype}_t" if tensor.is_integer else self.options.real


@dataclass(frozen=True)
class Kernel:
    """`template` renders the body of one function, without its braces; tables are static constants inside it.

    The function's arguments are `const T *x` (then `x2`, `x3`… for further inputs), `T *y` and, if `scratch` is set,
    `T *scratch` in the output's type. The body may change these pointers. Pointers to int8 have any alignment, except
    `scratch`, which is a multiple of 4. The template sees `values`, `layer`, `op`, `real`, `name` and `NAME`.
    """

    template: str
    values: Mapping[str, object] = field(default_factory=dict)
    helpers: tuple[str, ...] = ()  # templates with shared functions: each is emitted once, in this order, before use
    scratch: int = 0  # elements
    in_place: bool = False  # y may be the same memory as x
    is_noinline: bool = False  # set if its loops need every register
