"""The planar kernel: copies one input channel at a time to a padded int16 image, where one word holds two taps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, groupby
from typing import NamedTuple

from owc_embed.backends.c.graph.kernel import Kernel
from owc_embed.backends.c.graph.weighted_layer import Candidate, WeightedLayer
from owc_embed.ir import ops

_MAX_BLOCK_LENGTH = 6
_MAX_TAPS = 49  # the code and the stack grow with them
_MAX_LIVE_TAPS = 5  # their weights take four registers
_VALUE_REGISTERS = 12  # of Thumb-2, for sums, weights and inputs
_MAX_EXTRA_BYTES = 1536  # of the plane, beyond the memory that overwriting the input saves
_COPY_BATCH = 8
_HALVES = ("bottom", "top")


@dataclass(frozen=True)
class _Plane:
    """The geometry of one channel. A 1-D signal is a single row. Lengths are in int16 elements."""

    height: int
    width: int
    window: ops.Window

    @property
    def output_size(self) -> tuple[int, ...]:
        return self.window.compute_output_size((self.height, self.width))

    @property
    def pitch(self) -> int:
        return -(-(self.width + sum(self.window.padding[1])) // 2) * 2

    @property
    def size(self) -> int:
        """Includes one word after the last row, which a block at an odd offset reads."""
        return (self.height + sum(self.window.padding[0])) * self.pitch + 2


class _Product(NamedTuple):
    """Word `weight` holds the weights of that tap and the next. `halves` names those of the input and the weight."""

    position: int  # in the block
    word: int  # of the plane, from the block's start
    weight: int
    halves: str


@dataclass(frozen=True)
class _Step:
    """Consecutive loads of weight words and input words, and the products that use them."""

    weights: dict[str, int]  # the word to load, by variable
    inputs: dict[str, int]
    products: list[tuple[int, str, str, str]]  # (position in the block, input variable, weight variable, halves)


def list_planar_candidates(weighted: WeightedLayer) -> Iterator[Candidate]:
    layer = weighted.layer
    output_count, tap_count = weighted.weights.shape
    (source,) = layer.inputs
    if not isinstance(layer.op, ops.Conv | ops.Depthwise) or source.shape[-1] != weighted.group_count:
        return
    plane = _create_plane(layer.op.window, source.shape)
    # A channel's outputs then overwrite only that channel's inputs.
    is_in_place = output_count == weighted.group_count and layer.output.size <= source.size
    is_too_large = 2 * plane.size > _MAX_EXTRA_BYTES + is_in_place * layer.output.size
    if weighted.has_wide_inputs or tap_count > _MAX_TAPS or is_too_large:
        return
    rows, columns = plane.output_size
    copy_cycles = 3 * plane.size + weighted.group_count * plane.height * (3 * plane.width + 8)
    for length in range(1, min(_MAX_BLOCK_LENGTH, columns) + 1):
        if length < columns and length * plane.window.stride[1] % 2:  # unaligned loads take longer
            continue
        steps = _plan_steps(plane, length)
        instruction_count = sum(len(step.weights) + len(step.inputs) + len(step.products) for step in steps)
        block_cycles = instruction_count + len(steps) + 5 * length + 16
        cycles = copy_cycles + output_count * (rows * (-(-columns // length) * block_cycles + 10) + 9 * tap_count + 30)
        code_bytes = 3.7 * instruction_count + (10 if weighted.scaling.common_shift else 18) * length + 260
        code_bytes += 60 * (plane.width > _COPY_BATCH) + 70 * (columns > length)
        yield Candidate(cycles, code_bytes, partial(_create_kernel, weighted, plane, length, steps, is_in_place))


def _create_plane(window: ops.Window, shape: tuple[int, ...]) -> _Plane:
    height, width, _ = shape
    if width == window.size[1] == 1:
        return _Plane(1, height, window.transpose_axes())
    return _Plane(height, width, window)


def _plan_steps(plane: _Plane, block_length: int) -> list[_Step]:
    window = plane.window
    steps = []
    for row in range(window.size[0]):
        for columns in batched(range(window.size[1]), _MAX_LIVE_TAPS, strict=False):
            row_start = row * window.dilation[0] * plane.pitch
            offsets = {row * window.size[1] + column: row_start + column * window.dilation[1] for column in columns}
            products = _list_products(offsets, block_length, window.stride[1])
            weights = {word: f"w{slot}" for slot, word in enumerate(sorted({product.weight for product in products}))}
            loads = {variable: word for word, variable in weights.items()}
            load_count = max(_VALUE_REGISTERS - block_length - len(weights), 2)
            for words in batched(sorted({product.word for product in products}), load_count, strict=False):
                inputs = {word: f"x{slot}" for slot, word in enumerate(words)}
                terms = [
                    (position, inputs[word], weights[weight], halves)
                    for position, word, weight, halves in products
                    if word in inputs
                ]
                steps.append(_Step(loads, {variable: word for word, variable in inputs.items()}, terms))
                loads = {}
    return steps


def _list_products(offsets: dict[int, int], block_length: int, stride: int) -> list[_Product]:
    """`offsets` maps each tap to its element for the first position. Two taps in one word share an instruction."""
    pairs = []
    singles = []
    for position in range(block_length):
        elements = [(*divmod(offset + position * stride, 2), tap) for tap, offset in offsets.items()]
        for _, group in groupby(elements, lambda element: element[0]):
            (word, half, tap), *partner = group
            if partner:
                pairs.append(_Product(position, word, tap, "both"))
            else:
                singles.append((position, word, tap, _HALVES[half]))
    loaded = {product.weight for product in pairs}
    return pairs + [
        _Product(position, word, tap - (tap - 1 in loaded), f"{half}_{_HALVES[tap - 1 in loaded]}")
        for position, word, tap, half in singles
    ]


def _create_kernel(
    weighted: WeightedLayer, plane: _Plane, block_length: int, steps: list[_Step], is_in_place: bool
) -> Kernel:
    values = {
        "plane": plane,
        "block_length": block_length,
        "copy_batch": _COPY_BATCH,
        "steps": steps,
        "variables": sorted({variable for step in steps for variable in (*step.weights, *step.inputs)}),
        "weights": weighted.weights,
        "biases": weighted.biases,
        "group_count": weighted.group_count,
    }
    helpers = ("graph/weighted/halves.c.j2",)
    return Kernel("graph/weighted/planar.c.j2", values, helpers, 2 * plane.size, is_in_place)
