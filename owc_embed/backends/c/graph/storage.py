"""Assigns each tensor to the caller's arrays, to flash, or to NAME_work."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from owc_embed.backends.c.graph.kernel import Kernel, Real
from owc_embed.backends.c.model import WorkMember
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Tensor

# Maps buffers, as (size, first step, last step), to offsets and a total size. Backends cannot import passes.
Planner = Callable[[Sequence[tuple[int, int, int]]], tuple[list[int], int]]
_ARENAS = {"float": "reals", "int16": "halves", "int8": "bytes"}
_ELEMENTS_PER_WORD = {"float": 1, "int16": 2, "int8": 4}


@dataclass(frozen=True)
class Storage:
    owners: list[int]  # by tensor: the first tensor in the same memory
    pointers: dict[int, str]  # by owner: a pointer into the work memory
    scratch: dict[int, str]  # by tensor: the scratch pointer of the node that computes it
    members: list[WorkMember]


def plan_storage(
    graph: Graph,
    kernels: Mapping[int, Kernel],
    boundary_ids: Collection[int],
    external_ids: Collection[int],
    real: Real,
    plan: Planner,
) -> Storage:
    """Plans the work memory. Public functions take or return `boundary_ids`; the caller owns `external_ids`."""
    tensors = graph.tensors
    owners, last_use = _assign_shared_memory(graph, kernels, boundary_ids)
    fixed = {owners[tensor_id] for tensor_id in external_ids} | {
        n for n, node in enumerate(graph.nodes, 1) if not node.inputs
    }
    requests = [(owner, tensors[owner], tensors[owner].size, last_use[owner]) for owner in sorted(set(owners) - fixed)]
    requests += [
        (-tensor_id, tensors[tensor_id], kernel.scratch, tensor_id)
        for tensor_id, kernel in kernels.items()
        if kernel.scratch
    ]

    pointers = dict[int, str]()
    members = []
    for dtype, arena in _ARENAS.items():
        selected = [entry for entry in requests if entry[1].dtype == dtype]
        word = _ELEMENTS_PER_WORD[dtype]
        offsets, total = plan([(-(-size // word) * word, abs(key), last) for key, _, size, last in selected])
        pointers |= {
            key: _format_pointer(tensor, offset) for (key, tensor, _, _), offset in zip(selected, offsets, strict=True)
        }
        if total:
            # Bytes are declared as words, for their alignment.
            kind, length = {"float": (real, total), "int16": ("int16_t", total), "int8": ("uint32_t", total // 4)}[
                dtype
            ]
            members.append(WorkMember(kind, arena, length))
    tensor_pointers = {key: pointer for key, pointer in pointers.items() if key >= 0}
    return Storage(owners, tensor_pointers, {-key: pointer for key, pointer in pointers.items() if key < 0}, members)


def _format_pointer(tensor: Tensor, offset: int) -> str:
    arena = f"{'(int8_t *)' * (tensor.dtype == 'int8')}work->{_ARENAS[tensor.dtype]}"
    return f"{arena} + {offset}" if offset else arena


def _assign_shared_memory(
    graph: Graph, kernels: Mapping[int, Kernel], boundary_ids: Collection[int]
) -> tuple[list[int], dict[int, int]]:
    """Returns each tensor's owner and each owner's last use.

    A reshape shares its input's memory. So does an in-place kernel, if it is the last use of that input.
    """
    tensors = graph.tensors
    views = [0]
    for tensor_id, node in enumerate(graph.nodes, 1):
        views.append(views[node.inputs[0]] if isinstance(node.op, ops.Reshape) else tensor_id)
    last_use = {view: view for view in views}
    for tensor_id, node in enumerate(graph.nodes, 1):
        last_use.update(dict.fromkeys((views[source] for source in node.inputs), tensor_id))
    last_use[views[-1]] = len(views)

    pinned_ids = {views[end] for end in boundary_ids} | {n for n, node in enumerate(graph.nodes, 1) if not node.inputs}
    owner_of = {view: view for view in views}
    for tensor_id, kernel in sorted(kernels.items()):
        first, *others = (views[source] for source in graph.nodes[tensor_id - 1].inputs)
        is_compatible = (
            tensors[first].dtype == tensors[tensor_id].dtype and tensors[first].size >= tensors[tensor_id].size
        )
        if (
            kernel.in_place
            and is_compatible
            and last_use[first] == tensor_id
            and first not in others
            and not pinned_ids & {first, tensor_id}
        ):
            owner_of[tensor_id] = owner_of[first]
    owner_last_use: dict[int, int] = {}
    for view, owner in owner_of.items():
        owner_last_use[owner] = max(owner_last_use.get(owner, 0), last_use[view])
    return [owner_of[view] for view in views], owner_last_use
