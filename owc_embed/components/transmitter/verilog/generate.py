"""Connects the transmitter's blocks: framer, mapper, carrier buffer, inverse FFT, bias predictor and output stage."""

from amaranth.hdl import Cat, Const, Mux

from owc_embed.backends.verilog.design import Design
from owc_embed.backends.verilog.fft import build_hermitian_split, build_inverse_fft
from owc_embed.backends.verilog.logic import Expression, clamp_unsigned, is_in_range
from owc_embed.common.errors import UnsupportedError
from owc_embed.components.transmitter.verilog.carrier_buffer import build_carrier_buffer
from owc_embed.components.transmitter.verilog.framing import build_framer
from owc_embed.components.transmitter.verilog.mapper import MAX_MAPPER_LATENCY, build_mapper
from owc_embed.components.transmitter.verilog.output_stage import build_output_stage
from owc_embed.components.transmitter.verilog.predictor import BiasPredictor
from owc_embed.components.transmitter.verilog.symbol_buffer import (
    READ_LATENCY,
    add_credit_counter,
    add_slot_counter,
    count_slots,
)
from owc_embed.ofdm.adaptive.fixed_point import IntegerRule
from owc_embed.ofdm.plan import FixedPointPlan

_MAX_HANDOVER_CLOCKS = 12  # to pass a full slot to its reader, and the released slot back to its writer


def build_transmitter_design(plan: FixedPointPlan, rule: IntegerRule | None) -> Design:
    """`rule` is the adaptive bias rule, or None for a bias register."""
    _check_supported(plan, rule)
    config = plan.config
    design = Design()
    logic = design.logic
    point_count = config.fft // 2
    symbol_clocks = config.symbol_samples // 2
    with logic.use_prefix("frame"):
        beats = design.add_input_fifo(_add_input_ports(design, plan, has_bias_register=rule is None))
        headers, words = build_framer(logic, config, beats)

    carrier_slots = count_slots(2 * point_count + MAX_MAPPER_LATENCY + _MAX_HANDOVER_CLOCKS, symbol_clocks)
    carrier_slot_released = logic.add_signal(1, "carrier_slot_released")
    sample_slot_released = logic.add_signal(1, "sample_slot_released")
    has_sample_slot = logic.add_signal(1, "has_sample_slot")
    with logic.use_prefix("map"):
        has_carrier_slot = add_credit_counter(
            logic, carrier_slots, carrier_slots, carrier_slot_released, headers.pop, "free_slots"
        )
        carriers = build_mapper(logic, plan, headers, words, has_carrier_slot)
    with logic.use_prefix("carriers"):
        pairs = build_carrier_buffer(logic, carriers, point_count, carrier_slots, has_sample_slot)
        logic.module.d.comb += carrier_slot_released.eq(pairs.read_end)
    with logic.use_prefix("split"):
        points = build_hermitian_split(logic, plan.fft, pairs.lower, pairs.upper, pairs.valid)
    samples = build_inverse_fft(logic, plan.fft, points)

    with logic.use_prefix("samples"):
        index = logic.add_counter(samples.valid, point_count)
        is_last = logic.delay_flag(index == point_count - 2, "is_last")
        # Each header is queued until its symbol leaves the transform.
        max_symbols_in_flight = carrier_slots + samples.latency // point_count + 3
        pending_headers = logic.add_fifo(headers.head, max_symbols_in_flight, "header")
        logic.module.d.comb += [pending_headers.push.eq(headers.pop), pending_headers.pop.eq(is_last)]
        bias = pending_headers.head.get("bias", 0)
        bias_latency = 0
        if rule:
            with logic.use_prefix("predict"):
                predictor = BiasPredictor(logic, rule, config.fft, samples, index == 0, pending_headers.head)
            bias = predictor.bias.value
            bias_latency = predictor.bias.stage
        fill_clocks = READ_LATENCY + samples.latency + point_count + bias_latency
        sample_slots = count_slots(fill_clocks + symbol_clocks + _MAX_HANDOVER_CLOCKS, symbol_clocks)
        logic.module.d.comb += has_sample_slot.eq(
            add_credit_counter(logic, sample_slots, sample_slots, sample_slot_released, pairs.read_start, "free_slots")
        )
        offset = logic.register(bias + plan.half_code, "offset", 15)
        offsets = logic.add_fifo({"offset": offset}, sample_slots, "offsets")
        logic.module.d.comb += offsets.push.eq(logic.delay_flag(is_last, "write_end", bias_latency + 1))
        write_address = Cat(index[::-1], add_slot_counter(logic, sample_slots, is_last, "write_slot"))
        read_end = build_output_stage(design, plan, samples, write_address, sample_slots, offsets)
        logic.module.d.comb += sample_slot_released.eq(read_end)
    return design


def _check_supported(plan: FixedPointPlan, rule: IntegerRule | None) -> None:
    if plan.config.cyclic_prefix % 2:
        raise UnsupportedError(
            f"Verilog outputs two samples per clock, so cyclic_prefix must be even, got {plan.config.cyclic_prefix}."
        )
    if rule and (
        rule.block_symbols > 1
        or any(predictor.trees or predictor.weights[-2:].any() for predictor in rule.predictors.values())
    ):
        raise UnsupportedError('In Verilog, an adaptive bias needs block_symbols = 1 and a linear model or "energy".')


def _add_input_ports(design: Design, plan: FixedPointPlan, has_bias_register: bool) -> dict[str, Expression]:
    """Returns the fields of an input beat, which include the current values of the setting registers."""
    config = plan.config
    logic = design.logic
    fields = {
        "data": design.add_input("s_axis_tdata", 16, "Two payload bytes, the earlier in bits 7:0"),
        "user": design.add_input("s_axis_tuser", 1, "On the first beat of a symbol: start a frame"),
        "order": Const(0, 1),
    }

    def add_setting(name: str, value: Expression, write_enable: Expression, initial_value: int) -> Expression:
        """Returns the value of a register, including a write on the same clock."""
        register = logic.add_state(len(value), f"{name}_register", initial_value)
        current_value = logic.add_wire(Mux(write_enable, value, register), f"{name}_current")
        logic.module.d.sync += register.eq(current_value)
        return current_value

    if has_bias_register:
        write_enable = design.add_input("bias_write", 1, "Loads bias; tie it low to keep the link file's value")
        description = f"{plan.level:.6g} per standard deviation; clamped to {plan.max_bias}"
        bias = clamp_unsigned(design.add_input("bias", plan.max_bias.bit_length(), description), plan.max_bias)
        fields["bias"] = add_setting("bias", bias, write_enable, plan.quantize_bias(config.bias))
    if len(config.qam) > 1:
        write_enable = design.add_input("qam_write", 1, "Loads qam, unless it is out of range")
        description = ", ".join(f"{index} for {order}-QAM" for index, order in enumerate(config.qam))
        order_index = design.add_input("qam", (len(config.qam) - 1).bit_length(), description)
        is_valid = is_in_range(order_index, range(len(config.qam)))
        fields["order"] = add_setting("qam", order_index, write_enable & is_valid, 0)
    return fields
