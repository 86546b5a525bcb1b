"""Predicts the bias of each symbol, bit-exact with `ofdm.adaptive.fixed_point`."""

from collections.abc import Callable, Mapping

import numpy as np
from amaranth.hdl import Cat, Mux

from owc_embed.backends.verilog.fft import ComplexStream
from owc_embed.backends.verilog.logic import Expression, Logic, clamp_unsigned, compute_shape
from owc_embed.backends.verilog.pipeline import FACTOR_BITS, FACTOR_MASK, Pipeline, StagedValue, split_factor
from owc_embed.components.transmitter.verilog.framing import select_by_order
from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES, TAIL_FEATURES
from owc_embed.ofdm.adaptive.fixed_point import FRACTION_BITS, SQRT_TABLE, WEIGHT_SHIFT, IntegerRule

_MAX_MAGNITUDE = 1 << 15  # of a sample
_MAX_ROOT = int(SQRT_TABLE[-1]) - 1
_UINT32_MAX = 2**32 - 1


class BiasPredictor:
    """Runs on every clock. `bias` is valid `bias.stage` clocks after the last samples of a symbol."""

    def __init__(
        self,
        logic: Logic,
        rule: IntegerRule,
        fft_size: int,
        points: ComplexStream,
        is_first: Expression,
        header: Mapping[str, Expression],
    ) -> None:
        self._logic = logic
        self._pipeline = Pipeline(logic)
        self._rule = rule
        self._predictors = list(rule.predictors.values())
        self._fft_size = fft_size
        self._order_index = StagedValue(header["order"], 0, 0, len(self._predictors) - 1)
        self._is_first = StagedValue(is_first, 0, 0, 1)
        samples = [StagedValue(sample, 0, -_MAX_MAGNITUDE, _MAX_MAGNITUDE - 1) for sample in (points.re, points.im)]
        depth = self._compute_depth(samples)
        prediction = self._predict_bias(samples, depth)
        self.bias = self._limit_bias(prediction, depth, StagedValue(header["training"], 0, 0, 1))

    def _predict_bias(self, samples: list[StagedValue], depth: StagedValue) -> StagedValue:
        """Evaluates the linear model, clamped at zero. Features whose weights are all zero are omitted."""
        add_stage = self._pipeline.add_stage
        tails = [self._compute_tail(samples, index) for index in range(len(TAIL_FEATURES))]
        feature_builders = {
            "Energy bias": lambda: self._compute_energy_bias(tails, depth),
            "Min": lambda: add_stage("minimum", -_MAX_MAGNITUDE, 0, lambda depth: -depth, depth),
            "Std": lambda: self._compute_sqrt(self._accumulate_energy(samples)),
            **{name: lambda tail=tail: tail for name, tail in zip(TAIL_FEATURES, tails, strict=True)},
        }
        weights_by_feature = np.array([predictor.weights for predictor in self._predictors]).T
        terms = []
        for name, weights in zip(LINEAR_FEATURES, weights_by_feature, strict=True):
            if weights.any():
                terms += self._multiply_by_weight(feature_builders[name](), weights.tolist())
        intercept = self._select_constant([predictor.intercept for predictor in self._predictors], depth.stage)
        total = self._pipeline.sum_terms("total", [*terms, intercept])

        def rescale(total: Expression) -> Expression:
            return Mux(total[-1] & total.shape().signed, 0, total >> WEIGHT_SHIFT)

        return add_stage("predicted", 0, max(total.high >> WEIGHT_SHIFT, 0), rescale, total)

    def _limit_bias(self, prediction: StagedValue, depth: StagedValue, is_training: StagedValue) -> StagedValue:
        """Returns min(prediction, depth, max_bias). A training symbol uses `depth` in place of `prediction`."""

        def select_bias(prediction: Expression, depth: Expression, is_training: Expression) -> Expression:
            return Mux(is_training | (prediction > depth), depth, prediction)

        max_bias = self._rule.max_bias
        bias = self._pipeline.add_stage("bias", 0, _MAX_MAGNITUDE, select_bias, prediction, depth, is_training)
        return self._pipeline.add_stage("bias", 0, max_bias, lambda bias: clamp_unsigned(bias, max_bias), bias)

    def _select_constant(self, values: list[int], stage: int) -> StagedValue:
        """Returns the element of `values` for the symbol's QAM order, at `stage`."""
        selected = select_by_order(self._pipeline.delay_to(self._order_index, max(stage - 1, 0)).value, values)
        add_signal = self._logic.register if stage else self._logic.add_wire
        low = min(values)
        high = max(values)
        return StagedValue(add_signal(selected, "constant", compute_shape(low, high)), stage, low, high)

    def _select_threshold(self, index: int, stage: int) -> StagedValue:
        thresholds = [predictor.threshold + index * predictor.spacing for predictor in self._predictors]
        return self._select_constant(thresholds, stage)

    def _accumulate(self, name: str, term: StagedValue, high: int, combine: Callable[..., Expression]) -> StagedValue:
        """Reduces `term` over a symbol with `combine`. The result is in [0, high]."""
        accumulator = self._logic.add_signal(compute_shape(0, high), name)
        is_first = self._pipeline.delay_to(self._is_first, term.stage).value
        self._logic.module.d.sync += accumulator.eq(Mux(is_first, term.value, combine(accumulator, term.value)))
        return StagedValue(accumulator, term.stage + 1, 0, high)

    def _compute_depth(self, samples: list[StagedValue]) -> StagedValue:
        """Returns max(0, -min(sample)) over a symbol, which is the minimum non-clipping bias."""
        add_stage = self._pipeline.add_stage
        minimum = add_stage("pair_minimum", -_MAX_MAGNITUDE, _MAX_MAGNITUDE - 1, _select_minimum, *samples)
        depth = add_stage("depth", 0, _MAX_MAGNITUDE, lambda x: Mux(x[-1], -x, 0), minimum)
        return self._accumulate("max_depth", depth, _MAX_MAGNITUDE, lambda a, b: Mux(a > b, a, b))

    def _compute_tail(self, samples: list[StagedValue], index: int) -> StagedValue:
        """Returns the root of the energy that a bias equal to threshold `index` would clip."""
        clipped_parts = []
        for sample in samples:
            biased = self._pipeline.sum_terms("biased", [sample, self._select_threshold(index, 1)])
            clipped = self._pipeline.add_stage("clipped", -_MAX_MAGNITUDE, 0, lambda x: Mux(x[-1], x, 0), biased)
            clipped_parts.append(clipped)
        return self._compute_sqrt(self._accumulate_energy(clipped_parts))

    def _accumulate_energy(self, samples: list[StagedValue]) -> StagedValue:
        """Returns sum(sample^2) >> block_shift over a symbol, saturated to 32 bits."""
        add_stage = self._pipeline.add_stage
        shift = self._rule.block_shift

        def saturate(energy: Expression) -> Expression:
            return Mux((energy >> shift + 32).any(), _UINT32_MAX, energy >> shift)

        squares = [add_stage("square", 0, _MAX_MAGNITUDE**2, lambda x: x * x, sample) for sample in samples]
        pair_energy = self._pipeline.sum_terms("squares", squares)
        energy = self._accumulate("energy", pair_energy, _MAX_MAGNITUDE**2 * self._fft_size, lambda a, b: a + b)
        return add_stage("saturated", 0, _UINT32_MAX, saturate, energy)

    def _compute_sqrt(self, value: StagedValue) -> StagedValue:
        """Normalises the 32-bit `value` by an even shift, interpolates in SQRT_TABLE, and shifts back by half."""
        pipeline = self._pipeline
        add_stage = pipeline.add_stage
        shift_bits: list[StagedValue] = []
        for bits in (16, 8, 4, 2):
            shift_bits.insert(0, add_stage("shift_bit", 0, 1, lambda x, n=bits: x[-n:] == 0, value))
            value = add_stage("normalized", 0, _UINT32_MAX, lambda x, n=bits: Mux(x[-n:] == 0, x << n, x), value)
        # Only zero is below 2^30 after normalisation, so the first 16 rows are zero.
        columns = {"root": np.pad(SQRT_TABLE[:-1], (16, 0)), "slope": np.pad(np.diff(SQRT_TABLE), (16, 0))}
        row = self._logic.add_rom(columns, value.value[26:], "roots")
        base, slope = (StagedValue(row[key], value.stage + 1, 0, int(columns[key].max())) for key in columns)
        fraction = StagedValue(value.value[10:26], value.stage, 0, 0xFFFF)
        increment = pipeline.multiply("increment", pipeline.delay_to(slope, slope.stage + 1), fraction)
        root = add_stage("root", 0, _MAX_ROOT, lambda base, increment: base + (increment >> 16), base, increment)
        return add_stage("root", 0, _MAX_ROOT, lambda root, *shift: root >> Cat(shift), root, *shift_bits)

    def _compute_energy_bias(self, tails: list[StagedValue], depth: StagedValue) -> StagedValue:
        """Returns the bias at which the tail equals the budget, by linear interpolation between the thresholds."""
        add_stage = self._pipeline.add_stage
        stage = tails[0].stage
        budget = self._select_constant([predictor.budget for predictor in self._predictors], stage)
        exceeds_budget = [add_stage("exceeds_budget", 0, 1, lambda a, b: a > b, tail, budget) for tail in tails]
        knots = [
            add_stage("knot", 0, _MAX_MAGNITUDE, _select_minimum, self._select_threshold(index, stage), depth)
            for index in range(len(tails))
        ]

        def select_segment(name: str, high: int, choices: list[StagedValue]) -> StagedValue:
            """Returns the choice for the last knot whose tail exceeds the budget. A missing third choice is 0."""
            return add_stage(
                name,
                0,
                high,
                lambda is_second, is_third, first, second, third=0: Mux(is_third, third, Mux(is_second, second, first)),
                *exceeds_budget[1:],
                *choices,
            )

        def subtract_or_default(name: str, a: StagedValue, b: StagedValue, default: int) -> StagedValue:
            """Returns a - b, or `default` if the first tail is within the budget."""
            return add_stage(name, 0, _MAX_ROOT, lambda a, b, flag: Mux(flag, a - b, default), a, b, exceeds_budget[0])

        start = select_segment("segment_start", _MAX_MAGNITUDE, knots)
        end = select_segment("segment_end", _MAX_MAGNITUDE, [*knots[1:], depth])
        start_tail = select_segment("start_tail", _MAX_ROOT, tails)
        end_tail = select_segment("end_tail", _MAX_ROOT, tails[1:])
        dividend = subtract_or_default("dividend", start_tail, budget, 0)
        divisor = subtract_or_default("divisor", start_tail, end_tail, 1)
        fraction = self._divide(dividend, divisor)
        length = add_stage("length", 0, _MAX_MAGNITUDE, lambda start, end: end - start, start, end)
        offset = self._pipeline.multiply("offset", length, fraction)
        return add_stage("energy_bias", 0, _MAX_MAGNITUDE, lambda a, b: a + (b >> FRACTION_BITS), start, offset)

    def _divide(self, dividend: StagedValue, divisor: StagedValue) -> StagedValue:
        """Returns (dividend << FRACTION_BITS) // divisor for dividend <= divisor, one quotient bit per stage."""
        add_stage = self._pipeline.add_stage
        remainder = dividend
        quotient_bits: list[StagedValue] = []
        for _ in range(FRACTION_BITS + 1):
            quotient_bits.insert(0, add_stage("quotient_bit", 0, 1, lambda a, b: ~(a - b)[-1], remainder, divisor))
            remainder = add_stage(
                "remainder", 0, 2 * _MAX_ROOT, lambda a, b: Mux((a - b)[-1], a, a - b) << 1, remainder, divisor
            )
        return add_stage("quotient", 0, 2**FRACTION_BITS, Cat, *quotient_bits)

    def _multiply_by_weight(self, feature: StagedValue, weights: list[int]) -> list[StagedValue]:
        """Returns partial products that sum to feature * weight. `weights` has one element for each QAM order."""
        weight_limbs = (
            ([weight & FACTOR_MASK for weight in weights], 0),
            ([weight >> FACTOR_BITS for weight in weights], FACTOR_BITS),
        )
        terms = []
        for limb_values, weight_shift in weight_limbs:
            if not any(limb_values):
                continue
            for limb, feature_shift in split_factor(feature):
                term = self._pipeline.multiply("term", limb, self._select_constant(limb_values, limb.stage))
                shift = feature_shift + weight_shift
                terms.append(StagedValue(term.value << shift, term.stage, term.low << shift, term.high << shift))
        return terms


def _select_minimum(a: Expression, b: Expression) -> Expression:
    return Mux(a < b, a, b)
