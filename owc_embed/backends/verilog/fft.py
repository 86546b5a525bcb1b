"""A streaming inverse FFT: a single-path delay-feedback pipeline that is bit-exact with the integer model.

It accepts one complex point per clock and never stalls. The points of a block arrive on consecutive clocks; any gap is
allowed between blocks.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from amaranth.hdl import Cat, Mux, signed

from owc_embed.backends.verilog.logic import MIN_RAM_DELAY, Expression, Logic
from owc_embed.ofdm.fft.plan import FftPlan, FftStage
from owc_embed.ofdm.fft.twiddles import ComplexIntegers, compute_bit_reversal

WORD_SHAPE = signed(16)
_ADD_LATENCY = 2  # clocks
_ROTATE_LATENCY = 4  # clocks
_Q15_ONE = 1 << 15

# The butterfly outputs that are halved; the others saturate. "first" is the sums of each group, or of the first group
# in each pair if the butterflies multiply by j.
type _Halving = Literal["none", "first", "all"]


@dataclass(frozen=True)
class ComplexStream:
    re: Expression
    im: Expression
    valid: Expression
    latency: int  # clocks since the input of the transform


def build_hermitian_split(
    logic: Logic, plan: FftPlan, lower_bin: Expression, upper_bin: Expression, valid: Expression
) -> ComplexStream:
    """Combines the spectrum of 2M real samples into the M inputs of a complex transform.

    For input k, `lower_bin` and `upper_bin` are bins a and M - a, where a = min(k, M - k). If a is 0 or M/2, they are
    bins 0 and M/2, and twiddles of +1 and -1 give zero and the conjugate.
    """
    twiddles = plan.split_twiddles[1:]
    table = np.concatenate([[[_Q15_ONE, 0]], twiddles, [[-_Q15_ONE, 0]], twiddles[::-1]])
    lower_re, lower_im = _unpack_complex(lower_bin)
    upper_re, upper_im = _unpack_complex(upper_bin)
    index = logic.add_counter(valid, plan.point_count)
    is_mirrored = logic.delay(index[-1] & index[:-1].any(), _ROTATE_LATENCY + 2, "mirrored")
    even_re = logic.delay(lower_re + upper_re, _ROTATE_LATENCY + 1, "even_re")
    even_im = logic.delay(lower_im - upper_im, _ROTATE_LATENCY + 1, "even_im")
    difference_re = logic.register(lower_re - upper_re, "difference_re")
    difference_im = logic.register(lower_im + upper_im, "difference_im")
    odd_re, odd_im = _multiply_by_twiddle(logic, difference_re, difference_im, table, index, shift=15)

    def select_half_sum(direct: Expression, mirrored: Expression) -> Expression:
        direct_sum = logic.register(direct, "sum")
        mirrored_sum = logic.register(mirrored, "sum")
        return logic.register(Mux(is_mirrored, mirrored_sum, direct_sum) >> 1, "point", WORD_SHAPE)

    re = select_half_sum(even_re + odd_re, even_re - odd_re)
    im = select_half_sum(odd_im + even_im, odd_im - even_im)
    latency = _ROTATE_LATENCY + 3
    return ComplexStream(re, im, logic.delay_flag(valid, "valid", latency), latency)


def build_inverse_fft(logic: Logic, plan: FftPlan, points: ComplexStream) -> ComplexStream:
    """Returns the transform of `points`, in bit-reversed order."""
    for number, stage in enumerate(plan.stages, start=1):
        is_last = stage.span == 1
        with logic.use_prefix(f"stage{number}"):
            if stage.radix == 4:
                with logic.use_prefix("outer"):
                    points = _build_butterflies(logic, points, 2 * stage.span, "none", multiplies_by_j=False)
            with logic.use_prefix("inner"):
                halving: _Halving = "all" if is_last else "first"
                points = _build_butterflies(logic, points, stage.span, halving, multiplies_by_j=stage.radix == 4)
            if not is_last:
                points = _apply_twiddles(logic, points, stage)
    return points


def _build_butterflies(
    logic: Logic, points: ComplexStream, span: int, halving: _Halving, *, multiplies_by_j: bool
) -> ComplexStream:
    """For each group of 2 * span points, outputs the sums and then the differences of the points `span` apart.

    With `multiplies_by_j`, the second half of every odd-numbered group is first multiplied by j.
    """
    module = logic.module
    span_bit = span.bit_length() - 1
    index = logic.add_counter(points.valid, span << (2 if multiplies_by_j else 1))
    re = points.re
    im = points.im
    is_second_half = index[span_bit]
    is_group_end = index[: span_bit + 1].all()
    halves_sums: Expression = halving != "none"
    if multiplies_by_j:
        is_odd_group = index[-1]
        is_rotated = is_second_half & is_odd_group
        re = logic.register(Mux(is_rotated, -points.im, points.re), "re")
        im = logic.register(Mux(is_rotated, points.re, points.im), "im", WORD_SHAPE)
        is_second_half = logic.delay_flag(is_second_half, "is_second_half")
        is_group_end = logic.delay_flag(is_group_end, "is_group_end")
        if halving == "first":
            halves_sums = logic.register(~logic.register(is_odd_group, "is_odd_group"), "halves_sums")

    delayed_input = logic.add_signal(32, "delayed_input")
    operands = list(zip(_unpack_complex(delayed_input), (re, im), strict=True))
    sums = Cat(_reduce_to_word(logic, a + b, halves_sums) for a, b in operands)
    differences = Cat(_reduce_to_word(logic, a - b, halving == "all") for a, b in operands)
    has_sums = logic.delay_flag(is_second_half, "has_sums", _ADD_LATENCY)
    input_word = Cat(re[:16], im)
    line_length = span - _ADD_LATENCY - 1
    if line_length < MIN_RAM_DELAY:
        module.d.comb += delayed_input.eq(logic.delay(input_word, span, "first_half"))
        delayed_differences = logic.delay(differences, span, "differences")
    else:  # one RAM stores the first half, and then the differences computed from it
        first_half = logic.delay(input_word, _ADD_LATENCY, "first_half")
        line_input = logic.register(Mux(has_sums, differences, first_half), "line_input")
        module.d.comb += delayed_input.eq(logic.add_delay_line(line_input, line_length, "line"))
        delayed_differences = logic.delay(delayed_input, _ADD_LATENCY, "differences")

    is_draining = logic.add_state(1, "is_draining")
    is_drained = logic.add_counter(is_draining, span).all() if span > 1 else 1
    module.d.sync += is_draining.eq(is_group_end | is_draining & ~is_drained)
    valid = logic.delay_flag(is_second_half | is_draining, "valid", _ADD_LATENCY + 1)
    result = logic.register(Mux(has_sums, sums, delayed_differences), "result")
    return ComplexStream(*_unpack_complex(result), valid, points.latency + multiplies_by_j + span + _ADD_LATENCY + 1)


def _reduce_to_word(logic: Logic, value: Expression, is_halved: Expression | bool) -> Expression:
    """Halves or saturates a 17-bit `value` to 16 bits, in _ADD_LATENCY clocks."""
    wide = logic.register(value, "wide")
    saturated = Mux(wide[16] == wide[15], wide[:16], Cat((~wide[16]).replicate(15), wide[16]))
    if isinstance(is_halved, bool):
        return logic.register(wide[1:17] if is_halved else saturated, "narrow")
    return logic.register(Mux(is_halved, wide[1:17], saturated), "narrow")


def _apply_twiddles(logic: Logic, points: ComplexStream, stage: FftStage) -> ComplexStream:
    """Multiplies by twiddle / 2. The first output of each butterfly is already halved, so its twiddle is 2."""
    twiddles = np.concatenate([np.tile([2 * _Q15_ONE, 0], (1, stage.span, 1)), stage.twiddles])
    table = twiddles[compute_bit_reversal(stage.radix)].reshape(-1, 2)
    index = logic.add_counter(points.valid, stage.radix * stage.span)
    re = logic.register(points.re, "re")
    im = logic.register(points.im, "im")
    re, im = _multiply_by_twiddle(logic, re, im, table, index, shift=16)
    latency = _ROTATE_LATENCY + 1
    valid = logic.delay_flag(points.valid, "valid", latency)
    return ComplexStream(re[:16].as_signed(), im[:16].as_signed(), valid, points.latency + latency)


def _multiply_by_twiddle(
    logic: Logic, re: Expression, im: Expression, twiddles: ComplexIntegers, index: Expression, shift: int
) -> tuple[Expression, Expression]:
    """Returns round((re + j * im) * twiddles[index] / 2^shift). `index` leads `re` and `im` by one clock.

    Each multiplier has registers directly at its inputs and output.
    """
    row = logic.add_rom({"re": twiddles[:, 0], "im": twiddles[:, 1]}, index, "twiddle")
    twiddle_re, twiddle_im = (
        logic.register(value, f"twiddle_{name}", signed(len(value) + 1 - value.shape().signed))
        for name, value in row.items()
    )
    re = logic.register(re, "factor_re")
    im = logic.register(im, "factor_im")

    def multiply(a: Expression, b: Expression) -> Expression:
        return logic.register(a * b, "product", signed(34))

    def round_product(value: Expression) -> Expression:
        doubled = logic.register(value >> shift - 1, "doubled", signed(34 - shift))
        return logic.register(doubled + 1 >> 1, "rotated", signed(33 - shift))

    return (
        round_product(multiply(re, twiddle_re) - multiply(im, twiddle_im)),
        round_product(multiply(re, twiddle_im) + multiply(im, twiddle_re)),
    )


def _unpack_complex(word: Expression) -> tuple[Expression, Expression]:
    return word[:16].as_signed(), word[16:].as_signed()
