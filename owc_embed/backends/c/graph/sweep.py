"""The window traversal of an integer layer. A line buffer holds the padded input rows of one row of windows."""

import math
from dataclasses import dataclass, replace

from owc_embed.ir import ops


@dataclass(frozen=True)
class Sweep:
    """Offsets and lengths are in elements."""

    rows: int  # of the output
    columns: int
    channels: int  # of the input
    column_step: int
    taps: list[int]  # from a window's start to each of its pixels
    window: ops.Window
    height: int  # of the input
    row_length: int
    line_length: int  # 0 without padding
    block_length: int = 1  # the number of adjacent windows in one step; the last block overlaps the previous one

    @property
    def is_vertical(self) -> bool:
        """Whether blocks of windows extend down the rows, as for a 1-D signal, instead of along the columns."""
        return self.columns == 1 and self.line_length <= self.row_length

    @property
    def sliding_length(self) -> int:
        """The number of windows in the direction of the blocks."""
        return self.rows if self.is_vertical else self.columns

    @property
    def position_step(self) -> int:
        """The offset between the windows of a block."""
        return self.window.stride[0] * self.row_length if self.is_vertical else self.column_step

    def group_windows(self, block_length: int) -> Sweep:
        """Returns the sweep over blocks of `block_length` windows. A vertical block buffers every row that it spans."""
        window = self.window
        if not self.is_vertical or block_length == 1:
            return replace(self, block_length=block_length)
        taps = _list_taps(window, window.dilation[0] * self.row_length, self.channels)
        size = (window.reach[0] + (block_length - 1) * window.stride[0], window.size[1])
        spanned = replace(window, size=size, dilation=(1, window.dilation[1]))
        return replace(self, block_length=block_length, taps=taps, window=spanned)

    @property
    def line_buffer_size(self) -> int:
        return self.window.size[0] * self.line_length

    @property
    def reads_input_directly(self) -> bool:
        """Whether the line buffer has the input's layout, so that only windows that overlap padding need it."""
        return self.line_length == self.row_length and self.window.dilation[0] == 1

    @property
    def kept_lines(self) -> int:
        """The number of buffered lines that the next row of windows reuses instead of reading the input again."""
        moves = self.line_buffer_size and not self.reads_input_directly and self.window.dilation[0] == 1
        return max(self.window.size[0] - self.window.stride[0], 0) if moves else 0

    def can_overwrite_input(self, output_channels: int) -> bool:
        """Whether each output row overwrites only input rows that are already in the line buffer."""
        if not self.line_buffer_size or self.reads_input_directly or self.window.dilation[0] > 1:
            return False
        below_first = self.window.size[0] - self.window.padding[0][0]
        buffered_rows = (min(below_first + row * self.window.stride[0], self.height) for row in range(self.rows))
        return all(
            (row + 1) * self.columns * output_channels <= n * self.row_length for row, n in enumerate(buffered_rows)
        )


def plan_sweep(op: ops.Weighted, shape: tuple[int, ...]) -> Sweep:
    window = op.window if isinstance(op, ops.Conv | ops.Depthwise) else ops.Window((1, 1))
    if window == ops.Window((1, 1)):
        shape = (1, math.prod(shape[:-1]), shape[-1])
    elif shape[0] == window.size[0] == 1 and window.padding[0] == (0, 0):
        # One long row would make the line buffer as large as the input; as one column, it is a single window.
        shape = (shape[1], 1, shape[2])
        window = window.transpose_axes()
    height, width, channels = shape
    padded = any(map(any, window.padding))
    line_length = (width + sum(window.padding[1])) * channels if padded else 0
    row_gap = line_length or window.dilation[0] * width * channels
    taps = _list_taps(window, row_gap, channels)
    rows, columns = window.compute_output_size(shape)
    return Sweep(
        rows, columns, channels, window.stride[1] * channels, taps, window, height, width * channels, line_length
    )


def _list_taps(window: ops.Window, row_gap: int, channels: int) -> list[int]:
    height, width = window.size
    return [y * row_gap + x * window.dilation[1] * channels for y in range(height) for x in range(width)]
