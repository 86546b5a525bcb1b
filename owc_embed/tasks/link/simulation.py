"""Simulates the error rates and the waveform of a link, in floating and in fixed point, and compares with theory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.files import FileFormat, check_destination, write_files
from owc_embed.common.parallel import ProgressCallback, use_workers
from owc_embed.ofdm.adaptive.request import DEFAULT_BER, DEFAULT_MARGIN_DB
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.channel import Channel, FloatArray
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.link import LinkConfig, load_link
from owc_embed.ofdm.simulation.study import run_sweep
from owc_embed.ofdm.simulation.sweep import Sweep
from owc_embed.tasks.link.results import BiasTarget, LinkReport

if TYPE_CHECKING:
    from owc_embed.tables.table import ReadOptions

Grid = str | float | Sequence[float]
_ADDED_PREAMBLE_SYMBOLS = 2  # for a link that has none, since the receiver requires a preamble


def simulate_link(
    source: object,
    out: str | os.PathLike[str] | None = None,
    *,
    seed: int | None = None,
    snr_db: Grid | None = None,
    bias: Grid | None = None,
    bits: float | None = None,
    qam: int | None = None,
    force: bool = False,
    read_options: ReadOptions | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> LinkReport:
    """Simulates the link `source` (a TOML file or a dict), and writes an HTML page to `out` unless it is None.

    `seed`, `snr_db`, `bias` and `bits` override the [simulation] table. `read_options` apply to the table of an
    impulse response.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise OwcError(f"{format_option('out')} must end in .html, because a link's report is a web page; got {out}.")
    link = load_link(source)
    if out is not None:
        check_destination(Path(out), FileFormat.LINK_REPORT, force)
    config = replace(link.transmitter, preamble=link.transmitter.preamble or _ADDED_PREAMBLE_SYMBOLS)
    if qam is not None:
        config = replace(config, qam=(config.parse_qam_order(qam),))
    config, bias_target = _replace_adaptive_bias(config)
    channel = _load_channel(link, read_options)
    overrides = {"seed": seed, "snr_db": snr_db, "bias": bias, "bits": bits}
    sweep = Sweep.from_settings(link.simulation, overrides, config, channel)
    with use_workers(jobs, scheduler):
        result = run_sweep(config, channel, sweep, progress)
    packets = None
    if link.packet:
        from owc_embed.tasks.link.packets import simulate_packets  # the toolchain is slow to import

        packets = simulate_packets(replace(link, transmitter=config), channel, sweep, progress)
    report = LinkReport(
        **dict(result),
        name=Path(source).name if isinstance(source, str | os.PathLike) else "link",
        added_preamble=config.preamble - link.transmitter.preamble,
        replaced_bias_target=bias_target,
        packets=packets,
        out=None if out is None else str(out),
    )
    if out is not None:
        from owc_embed.tasks.link.page import render_link_page  # matplotlib is slow to import

        write_files({Path(out): render_link_page(report)}, force)
    return report


def _replace_adaptive_bias(config: TransmitterConfig) -> tuple[TransmitterConfig, BiasTarget | None]:
    """Replaces an adaptive bias with the Bussgang bias, and returns the target for which that was computed."""
    if (request := config.bias_request) is None:
        return config, None
    target = BiasTarget(snr_margin_db=request.snr_margin_db or DEFAULT_MARGIN_DB, ber=request.target_ber or DEFAULT_BER)
    setting = BiasSetting.from_waveform(config, config.qam[0], 1, target.snr_margin_db, target.ber)
    bias = min(round(setting.bussgang_bias, 2), config.full_scale / 2)
    return replace(config, bias=bias, bias_request=None, bias_rule=None), target


def _load_channel(link: LinkConfig, options: ReadOptions | None) -> Channel:
    def read_response(path: str, row_filter: Mapping[str, str]) -> tuple[FloatArray, FloatArray]:
        from owc_embed.tasks.link.impulse_response import read_impulse_response  # pandas is slow to import

        return read_impulse_response(link.directory / path, row_filter, options)

    return Channel.from_settings(link.channel, read_response)
