"""Simulates tables of blocks, with their setting, features and minimum bias."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from owc_embed.common.parallel import ProgressCallback, map_parallel
from owc_embed.ofdm.adaptive.features import FEATURES, compute_block_features
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.tasks.dc_bias.labels import BerEvaluator

SETTING = "Setting"
BIAS = "Bias"
_SAMPLES_PER_CHUNK = 1 << 19
_DECIMALS = 6


@dataclass(frozen=True)
class _Chunk:
    config: TransmitterConfig
    setting: BiasSetting
    blocks: int
    seed: tuple[int, ...]


COLUMNS = (SETTING, "N", "M", "Symbols", "SNR dB", "Target BER", *FEATURES, BIAS)


def simulate_blocks(
    links: Mapping[BiasSetting, TransmitterConfig], blocks: int, seed: int, progress: ProgressCallback | None = None
) -> pd.DataFrame:
    """Returns `blocks` rows in total, divided evenly among the settings of `links`."""
    chunks = []
    for index, (setting, config) in enumerate(links.items()):
        BerEvaluator(config, setting)  # rejects excessive DAC noise before the simulation starts
        block_count = (blocks + len(links) - 1 - index) // len(links)
        size = max(_SAMPLES_PER_CHUNK // (setting.fft * setting.symbols), 1)
        stream = (seed, zlib.crc32(str(setting).encode()))
        chunks += [
            _Chunk(config, setting, min(size, block_count - start), (*stream, start))
            for start in range(0, block_count, size)
        ]
    return pd.concat(map_parallel(_simulate_chunk, chunks, "Labelling blocks", progress), ignore_index=True)


def _simulate_chunk(chunk: _Chunk) -> pd.DataFrame:
    setting = chunk.setting
    config = chunk.config
    evaluator = BerEvaluator(chunk.config, chunk.setting)
    shape = (chunk.blocks, setting.symbols, len(config.data_carriers))
    points = np.random.default_rng(chunk.seed).integers(setting.qam, 2 * setting.qam, shape)
    signal = FloatTransmitter(config).modulate_points(points.reshape(-1, shape[2])).reshape(*shape[:2], -1)
    biases = [
        evaluator.create_block(sent).find_minimum_bias(samples) for sent, samples in zip(points, signal, strict=True)
    ]
    features = compute_block_features(signal, setting)
    constants = [str(setting), setting.fft, setting.qam, setting.symbols, round(setting.snr_db, 2), setting.ber]
    values = [*constants, *(features[name].round(_DECIMALS) for name in FEATURES), np.round(biases, 4)]
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))
