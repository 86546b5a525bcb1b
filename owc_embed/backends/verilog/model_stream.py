# amaranth: UnusedElaboratable=no
"""A model's AXI4-Stream ports: one row per input beat and one prediction per output beat. Each side adds one clock."""

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Mux, Shape, signed
from amaranth.lib.memory import Memory
from numpy.typing import NDArray

from owc_embed.backends.verilog.arithmetic import ArithmeticPipeline, compute_signed_width, create_constant
from owc_embed.backends.verilog.design import Beats, Design, pack_fields
from owc_embed.backends.verilog.logic import Expression
from owc_embed.backends.verilog.pipeline import StagedValue
from owc_embed.common.errors import UnsupportedError

MAX_BEAT_BITS = 8192  # the widest value that Verilator can print
MAX_ROM_WORDS = 1 << 16  # building the simulation takes about 1 GB at this size
_MAX_USER_BITS = 32  # of an output beat, reserved for m_axis_tuser


class ModelStream:
    """`inputs` are valid while `started` is set. A beat is accepted only if its result can be buffered."""

    def __init__(self, input_count: int, input_bits: int, is_signed: bool) -> None:
        self.design = Design()
        self.logic = self.design.logic
        self.pipeline = ArithmeticPipeline(self.logic)
        self.input_stride = _compute_stride(input_bits, input_count, "inputs")
        stride = self.input_stride
        data = self.design.add_input("s_axis_tdata", input_count * stride, f"The inputs, in fields of {stride} bits")
        shape = Shape(input_bits, is_signed)
        with self.logic.use_enable(self.design.in_ready):
            self.inputs = [
                self.logic.register(data[offset : offset + input_bits], f"input{offset // stride}", shape)
                for offset in range(0, len(data), stride)
            ]
        self._is_accepted = self.design.in_valid & self.design.in_ready
        self.started = self.logic.delay_flag(self._is_accepted, "started")

    def connect_outputs(
        self,
        outputs: Sequence[StagedValue],
        done: Expression | None = None,
        *,
        min_bits: int = 8,
        label: StagedValue | None = None,
        label_count: int = 0,
        is_rejected: StagedValue | None = None,
    ) -> None:
        """Adds the output ports and the flow control.

        A pipelined design counts stages from `started`. A sequential design counts them from `done`, and its `inputs`
        are stable until the result has been transferred.
        """
        stride = _compute_stride(max(compute_signed_width(outputs), min_bits), len(outputs), "outputs")
        self.output_stride = stride
        self._label_bits = max(label_count - 1, 1).bit_length() if label else 0
        fields = list(outputs)
        shapes = [signed(stride)] * len(outputs)
        user_descriptions = []
        if label:
            fields.append(label)
            shapes.append(self._label_bits)
            user_descriptions.append(f"Bits {self._label_bits - 1}:0 are the class index.")
        if is_rejected:
            fields = [*(self._mask_field(field, is_rejected) for field in fields), is_rejected]
            shapes.append(1)
            user_descriptions.append(f"Bit {self._label_bits} marks a rejected row; all other output bits are then 0.")
        stage = max(field.stage for field in fields)
        word = Cat(
            self.logic.add_wire(self.pipeline.delay_to(field, stage).value, "result", shape)
            for field, shape in zip(fields, shapes, strict=True)
        )
        capacity = stage + 3 if done is None else 1
        self._limit_rows_in_flight(capacity)
        valid = self.logic.delay_flag(self.started if done is None else done, "valid", stage)
        head = self._add_output_buffer(word, valid, capacity)

        data_bits = len(outputs) * stride
        self.design.add_output("m_axis_tdata", head[:data_bits], f"The outputs, in signed fields of {stride} bits")
        if user_descriptions:
            self.design.add_output("m_axis_tuser", head[data_bits:], " ".join(user_descriptions))

    def pack_beats(
        self, inputs: NDArray, outputs: NDArray, labels: NDArray, is_rejected: NDArray[np.bool_]
    ) -> tuple[Beats, Beats]:
        """Returns the input beats and the expected output beats. Call it after `connect_outputs`."""
        input_beats = {"s_axis_tdata": pack_fields(inputs, [self.input_stride] * inputs.shape[1])}
        output_beats = {
            "m_axis_tdata": np.where(is_rejected, 0, pack_fields(outputs, [self.output_stride] * outputs.shape[1])),
            "m_axis_tuser": np.where(is_rejected, 1 << self._label_bits, labels * bool(self._label_bits)),
        }
        return input_beats, output_beats

    def _mask_field(self, field: StagedValue, is_rejected: StagedValue) -> StagedValue:
        low = min(field.low, 0)
        high = max(field.high, 0)
        return self.pipeline.add_stage("masked", low, high, Mux, is_rejected, create_constant(0), field)

    def _limit_rows_in_flight(self, capacity: int) -> None:
        """Clears s_axis_tready while `capacity` accepted rows have no transferred result."""
        module = self.logic.module
        in_flight = self.logic.add_state(range(capacity + 1), "in_flight")
        ready = self.logic.add_state(1, "ready", 1)
        is_transferred = self.design.out_valid & self.design.out_ready
        with module.If(self._is_accepted & ~is_transferred):
            module.d.sync += [in_flight.eq(in_flight + 1), ready.eq(in_flight != capacity - 1)]
        with module.Elif(is_transferred & ~self._is_accepted):
            module.d.sync += [in_flight.eq(in_flight - 1), ready.eq(1)]
        module.d.comb += self.design.in_ready.eq(ready)

    def _add_output_buffer(self, word: Expression, push: Expression, capacity: int) -> Expression:
        """Returns the output register. `word` bypasses the buffer memory unless the output has stalled."""
        logic = self.logic
        module = logic.module
        head = logic.add_signal(len(word), "output_word")
        valid = logic.add_state(1, "output_valid")
        can_load = ~valid | self.design.out_ready
        if capacity > 1:
            address_bits = (capacity - 1).bit_length()
            write_address = logic.add_state(address_bits, "stall_buffer_write")
            read_address = logic.add_state(address_bits, "stall_buffer_read")
            memory = Memory(shape=len(word), depth=2**address_bits, init=[0] * 2**address_bits)
            module.submodules.stall_buffer = memory
            write_port = memory.write_port()
            read_port = memory.read_port(domain="comb")
            module.d.comb += [
                write_port.addr.eq(write_address),
                write_port.data.eq(word),
                write_port.en.eq(push),
                read_port.addr.eq(read_address),
            ]
            has_words = logic.add_wire(write_address != read_address, "stall_buffer_has_words")
            with module.If(push & (has_words | ~can_load)):
                module.d.sync += write_address.eq(write_address + 1)
            with module.If(has_words & can_load):
                module.d.sync += read_address.eq(read_address + 1)
            word = Mux(has_words, read_port.data, word)
            push = push | has_words
        with module.If(can_load):
            module.d.sync += [head.eq(word), valid.eq(push)]
        module.d.comb += self.design.out_valid.eq(valid)
        return head


def _compute_stride(field_bits: int, field_count: int, side: str) -> int:
    """Returns `field_bits` rounded up to a multiple of 8, and checks that `field_count` fields fit in a beat."""
    stride = -(-field_bits // 8) * 8
    if stride * field_count > MAX_BEAT_BITS - (_MAX_USER_BITS if side == "outputs" else 0):
        raise UnsupportedError(
            f"{field_count:,} {side} of {stride} bits do not fit in a beat, whose limit is {MAX_BEAT_BITS:,} bits. "
            f"Use fewer {side}."
        )
    return stride
