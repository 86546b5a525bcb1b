"""Builds the bias rule of a transmitter whose link requests an adaptive bias."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.parallel import use_workers
from owc_embed.components.model.loading import open_model
from owc_embed.ir.forest import Forest
from owc_embed.ir.model_file import load_model
from owc_embed.ofdm import theory
from owc_embed.ofdm.adaptive import request
from owc_embed.ofdm.adaptive.features import FEATURES
from owc_embed.ofdm.adaptive.predictor import BiasPredictor, BiasRule
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.tasks.dc_bias.methods import LabeledBlocks, fit_energy_rule
from owc_embed.tasks.dc_bias.storage import extract_predictor, get_model_settings
from owc_embed.tasks.dc_bias.table import BIAS, simulate_blocks

_CALIBRATION_MISSES = (5, 30)  # minimum and maximum expected misses among the calibration blocks
_CALIBRATION_SAMPLES = 1 << 24
_MAX_CALIBRATION_SAMPLES = 1 << 30
_TOP_RAIL_FRACTION = 1e-3  # of the clipped energy; labels model only the bottom rail
_REQUEST_FIELDS = {"block_symbols": "symbols", "snr_margin_db": "margin_db", "target_ber": "ber"}


def attach_bias_rule(
    config: TransmitterConfig, bias_request: request.BiasRequest, directory: Path
) -> TransmitterConfig:
    """Returns `config` with its bias rule, and with `bias` set to the Bussgang bias of the first QAM order."""
    if bias_request.source == request.ENERGY_RULE:
        rule = _calibrate_energy_rule(config, bias_request)
    else:
        rule = _load_learned_rule(config, bias_request, directory / bias_request.source)
    return replace(config, bias_rule=rule, bias=round(rule.predictors[config.qam[0]].setting.bussgang_bias, 2))


@lru_cache(maxsize=8)
def _calibrate_energy_rule(config: TransmitterConfig, bias_request: request.BiasRequest) -> BiasRule:
    symbols = bias_request.block_symbols or 1
    miss_rate = bias_request.miss_rate or request.DEFAULT_MISS_RATE
    margin_db = bias_request.snr_margin_db or request.DEFAULT_MARGIN_DB
    ber = bias_request.target_ber or request.DEFAULT_BER
    settings = [
        _check_headroom(config, BiasSetting.from_waveform(config, order, symbols, margin_db, ber))
        for order in config.qam
    ]
    minimum, maximum = (math.ceil(misses / miss_rate) for misses in _CALIBRATION_MISSES)
    count = max(min(_CALIBRATION_SAMPLES // (config.fft * symbols), maximum), minimum, 100)
    if count * config.fft * symbols > _MAX_CALIBRATION_SAMPLES:
        raise OwcError(
            f"The energy rule would need {count:,} simulated blocks of this size, which takes too long. "
            "Raise transmitter.miss_rate, or train a model."
        )
    predictors = {}
    for setting in settings:
        with use_workers(1 if count * config.fft * symbols <= _CALIBRATION_SAMPLES else None):
            table = simulate_blocks({setting: config}, count, 0)
        blocks = LabeledBlocks(
            (setting,), np.zeros(count, np.intp), {key: table[key].to_numpy() for key in (*FEATURES, BIAS)}
        )
        predictors[setting.qam] = fit_energy_rule(setting, blocks, miss_rate)
    return BiasRule("the energy rule", miss_rate, predictors)


def _load_learned_rule(config: TransmitterConfig, bias_request: request.BiasRequest, path: Path) -> BiasRule:
    saved = load_model(path)
    model = open_model(saved).model
    trained_settings = get_model_settings(model)
    miss_rate = saved.metadata.get("miss_rate") if isinstance(saved.metadata, dict) else None
    if not trained_settings or not isinstance(miss_rate, float):
        raise OwcError(
            f"{path} is not a bias model. "
            f"Train one with {format_option('task', 'dc-bias')} on a table from `simulate dc-bias`."
        )
    if bias_request.miss_rate not in (None, miss_rate):
        raise OwcError(
            f"{path} was trained for a miss rate of {miss_rate:g}, and the link sets {bias_request.miss_rate:g}."
        )
    field_values = {}
    matching_settings = [
        setting for setting in trained_settings if setting.fft == config.fft and setting.qam in config.qam
    ] or trained_settings
    for name, field in _REQUEST_FIELDS.items():
        choices = sorted({getattr(setting, field) for setting in matching_settings})
        if getattr(bias_request, name) is None and len(choices) > 1:
            listed = ", ".join(f"{choice:g}" for choice in choices)
            raise OwcError(f"transmitter.{name} is missing, and {path} was trained for several: {listed}.")
        field_values[field] = getattr(bias_request, name) or choices[0]
    predictors: dict[int, BiasPredictor] = {}
    for order in config.qam:
        if (setting := BiasSetting.from_waveform(config, order, **field_values)) not in trained_settings:
            nearest = max(trained_settings, key=lambda other: len(set(str(other).split()) & set(str(setting).split())))
            raise OwcError(
                f"{path} was trained for another configuration. The link needs {setting}; the model's nearest is "
                f"{nearest}. Simulate a dc-bias table with {format_option('link')}, and train on it."
            )
        predictors[order] = extract_predictor(model, trained_settings.index(setting), _check_headroom(config, setting))
    return BiasRule("a forest" if isinstance(model, Forest) else "a linear model", miss_rate, predictors)


def _check_headroom(config: TransmitterConfig, setting: BiasSetting) -> BiasSetting:
    max_energy = _TOP_RAIL_FRACTION * setting.budget**2
    headroom = theory.find_threshold_crossing(partial(theory.compute_tail_moment, 2), max_energy, 0, 20) or 20
    if config.full_scale < (minimum := math.ceil(10 * (setting.thresholds[-1] + headroom)) / 10):
        raise OwcError(
            f"transmitter.full_scale must be at least {minimum:g} for an adaptive bias at {setting.qam}-QAM, "
            f"got {config.full_scale:g}. A lower value clips at the top rail."
        )
    return setting
