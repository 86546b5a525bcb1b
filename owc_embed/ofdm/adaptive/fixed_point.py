"""The bias predictor in integers: the bit-exact reference for the generated C and Verilog.

Samples are in the plan's units. Sums of their squares are exact. Each sum is then shifted so that the signal's power is
near 2^30, and saturated to 32 bits for its square root.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES, PAPER_FEATURES, TAIL_FEATURES
from owc_embed.ofdm.adaptive.predictor import BiasForest, BiasPredictor, BiasRule, clamp_biases

WEIGHT_SHIFT = 20
LEAF_SHIFT = 8
FRACTION_BITS = 11
SQRT_TABLE = np.array([math.isqrt(top << 34) for top in range(16, 65)])  # 16 √(top · 2^26)
QUARTIC_SHIFT = 3  # with QUARTIC_LIMIT, so that the sum of 1,000 squared symbol energies fits 64 bits
QUARTIC_LIMIT = 2**27 - 1
_POWER_BITS = 30


@dataclass(frozen=True, eq=False)
class IntegerPredictor:
    threshold: int  # the first of three
    spacing: int  # between the thresholds
    budget: int
    weights: NDArray[np.int64]
    intercept: int
    trees: BiasForest | None


@dataclass(frozen=True, eq=False)
class IntegerRule:
    block_symbols: int
    block_shift: int
    symbol_shift: int
    max_bias: int
    predictors: dict[int, IntegerPredictor]  # by QAM order

    def predict_biases(self, signal: NDArray[np.int64], qam: int) -> NDArray[np.int64]:
        """Returns the bias of each block of `signal`, whose shape is (blocks, symbols, samples)."""
        predictor = self.predictors[qam]
        features = self.compute_features(signal, predictor)
        total = np.column_stack([features[name] for name in LINEAR_FEATURES]) @ predictor.weights + predictor.intercept
        if predictor.trees:
            total += predictor.trees.sum_leaves(features) << (WEIGHT_SHIFT - LEAF_SHIFT)
        return np.minimum(clamp_biases(total >> WEIGHT_SHIFT, features), self.max_bias)

    def compute_features(self, signal: NDArray[np.int64], predictor: IntegerPredictor) -> dict[str, NDArray[np.int64]]:
        thresholds = predictor.threshold + predictor.spacing * np.arange(3)
        energies = [(np.minimum(signal + threshold, 0) ** 2).sum(axis=2) for threshold in thresholds]
        middle_energy = _shift_and_saturate(energies[1], self.symbol_shift)
        quartic = (np.minimum(middle_energy >> QUARTIC_SHIFT, QUARTIC_LIMIT).astype(np.uint64) ** 2).sum(axis=1)
        minimum = np.minimum(signal.min(axis=(1, 2)), 0)
        tails = [compute_sqrt(_shift_and_saturate(energy.sum(axis=1), self.block_shift)) for energy in energies]
        return {
            "Min": minimum,
            "Max": np.maximum(signal.max(axis=(1, 2)), 0),
            "Std": compute_sqrt(_shift_and_saturate((signal**2).sum(axis=(1, 2)), self.block_shift)),
            **dict(zip(TAIL_FEATURES, tails, strict=True)),
            "Worst symbol": compute_sqrt(middle_energy.max(axis=1)),
            "Quartic tail": compute_sqrt(_compute_wide_sqrt(quartic)),
            "Energy bias": _compute_energy_bias(thresholds, -minimum, np.column_stack(tails), predictor.budget),
        }


def quantize_rule(rule: BiasRule, fft_size: int, level: float, max_bias: int) -> IntegerRule:
    """Converts `rule` to fixed point. `level` is the units per standard deviation, and `max_bias` is in units."""
    block_symbols = rule.block_symbols
    symbol_power = level**2 * fft_size
    symbol_shift, block_shift = (
        max(math.ceil(math.log2(symbol_power * n)) - _POWER_BITS, 0) for n in (1, block_symbols)
    )
    block_scale = 16 * math.sqrt(symbol_power * block_symbols / 2**block_shift)
    symbol_scale = 16 * math.sqrt(symbol_power / 2**symbol_shift)
    scales = {  # each feature's value for one standard deviation
        **dict.fromkeys(("Energy bias", "Min", "Max"), level),
        **dict.fromkeys(("Std", *TAIL_FEATURES), block_scale),
        "Worst symbol": symbol_scale,
        "Quartic tail": symbol_scale * block_symbols**0.25 / 2 ** (QUARTIC_SHIFT / 2),
    }
    predictors = {qam: _quantize_predictor(predictor, level, scales) for qam, predictor in rule.predictors.items()}
    return IntegerRule(block_symbols, block_shift, symbol_shift, max_bias, predictors)


def _quantize_predictor(predictor: BiasPredictor, level: float, scales: dict[str, float]) -> IntegerPredictor:
    weight_scale = level * 2**WEIGHT_SHIFT
    trees = predictor.trees
    weights = predictor.weights * weight_scale / np.array([scales[name] for name in LINEAR_FEATURES])
    leaves = np.zeros(1) if trees is None else trees.leaves * level * 2**LEAF_SHIFT
    if not np.abs([*weights, *leaves, predictor.intercept * level]).max() < 2**31 - 1:
        raise OwcError(f"The bias model for {predictor.setting} overflows fixed point. Train it again.")
    if trees is not None:
        thresholds = np.floor(trees.threshold * np.array([scales[name] for name in PAPER_FEATURES])[trees.feature])
        trees = replace(
            trees, threshold=thresholds.clip(-(2**21), 2**21).astype(np.int64), leaves=np.rint(leaves).astype(np.int64)
        )
    low, middle, _ = predictor.setting.thresholds * level
    return IntegerPredictor(
        round(low),
        round(middle - low),
        int(min(predictor.budget * scales["Std"], 2**20)),
        np.rint(weights).astype(np.int64),
        round(predictor.intercept * weight_scale) + 2**WEIGHT_SHIFT - 1,  # the bias rounds up
        trees,
    )


def compute_sqrt(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns 16 √value for 32-bit `values`, by table interpolation. It is at most 1.2e-4 of itself plus 3 too low."""
    bit_pair_count = (32 - np.frexp(np.maximum(values, 1))[1].astype(np.int64)) // 2
    normalized = np.maximum(values, 1) << 2 * bit_pair_count
    index = (normalized >> 26) - 16
    fraction = normalized >> 10 & 0xFFFF
    return (SQRT_TABLE[index] + (np.diff(SQRT_TABLE)[index] * fraction >> 16) >> bit_pair_count) * (values > 0)


def _compute_wide_sqrt(values: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Returns √value for 64-bit `values`."""
    dropped_bits = np.select([values >> 48 > 0, values >> 32 > 0], [32, 16], 0)
    return compute_sqrt((values >> dropped_bits.astype(np.uint64)).astype(np.int64)) << dropped_bits // 2 >> 4


def _shift_and_saturate(sums: NDArray[np.int64], shift: int) -> NDArray[np.int64]:
    return np.minimum(sums >> shift, 2**32 - 1)


def _compute_energy_bias(
    thresholds: NDArray, negative_peaks: NDArray, tails: NDArray, budget: int
) -> NDArray[np.int64]:
    biases = np.column_stack([np.minimum(thresholds, negative_peaks[:, None]), negative_peaks])
    tails = np.pad(tails, ((0, 0), (0, 1)))
    blocks = np.arange(len(negative_peaks))
    knot = (tails[:, 1:] > budget).sum(axis=1)
    upper_rms = tails[blocks, knot]
    lower_rms = tails[blocks, knot + 1]
    fraction = (np.maximum(upper_rms - budget, 0) << FRACTION_BITS) // np.maximum(upper_rms - lower_rms, 1)
    return biases[blocks, knot] + ((biases[blocks, knot + 1] - biases[blocks, knot]) * fraction >> FRACTION_BITS)
