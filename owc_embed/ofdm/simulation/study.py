"""Runs a sweep in floating and in fixed point, and evaluates theory at the same operating points."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.parallel import ProgressCallback
from owc_embed.ofdm import qam, theory
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.simulation import results
from owc_embed.ofdm.simulation.bit_errors import (
    ErrorCounts,
    FrameGenerator,
    OperatingPoint,
    count_errors,
    find_ber_crossing,
)
from owc_embed.ofdm.simulation.prediction import LinkTheory
from owc_embed.ofdm.simulation.sweep import Sweep
from owc_embed.ofdm.simulation.waveform import PAPR_DB, measure_waveform
from owc_embed.ofdm.transmitter import NumpyTransmitter

_CURVE_POINTS = 81
_MAX_CONSTELLATION_POINTS = 20_000
_PAPR_PROBABILITY = 0.01
_MIN_DISTORTION = 1e-13  # a smaller variance is rounding error


def run_sweep(
    config: TransmitterConfig, channel: Channel, sweep: Sweep, progress: ProgressCallback | None = None
) -> results.SweepResult:
    frames = FrameGenerator(config, sweep.frame_count, sweep.frame_symbols, sweep.seed)
    floating_point = _simulate_metrics(FloatTransmitter(config), channel, sweep, frames, progress)
    fixed_point = _simulate_metrics(IntegerTransmitter(config), channel, sweep, frames, progress)
    loss_db = None
    if floating_point.required_snr_db is not None and fixed_point.required_snr_db is not None:
        loss_db = fixed_point.required_snr_db - floating_point.required_snr_db
    return results.SweepResult(
        link=_summarize_link(config, channel),
        seed=sweep.seed,
        bits=frames.bit_count,
        frames=sweep.frame_count,
        frame_symbols=sweep.frame_symbols,
        target_ber=theory.TARGET_BER,
        operating_snr_db=sweep.operating_snr_db,
        noise_density_db=float(theory.to_db(compute_noise_std(config, sweep.operating_snr_db) ** 2)),
        fixed_point_loss_db=loss_db,
        floating_point=floating_point,
        fixed_point=fixed_point,
        theory=_predict_metrics(config, channel, sweep),
    )


def _summarize_link(config: TransmitterConfig, channel: Channel) -> results.LinkSummary:
    return results.LinkSummary(
        fft=config.fft,
        cyclic_prefix=config.cyclic_prefix,
        dac_bits=config.dac_bits,
        bias=config.bias,
        full_scale=config.full_scale,
        qam=config.first_qam,
        data_carriers=len(config.data_carriers),
        pilots=len(config.pilots),
        max_carrier_bits=int(config.get_carrier_bits(config.first_qam).max()),
        payload_bytes=config.count_payload_bytes(config.first_qam),
        sample_rate=channel.sample_rate,
        led_saturation=channel.led_saturation,
        channel_taps=len(channel.taps),
        energy_beyond_prefix=channel.compute_energy_beyond_prefix(config.cyclic_prefix),
    )


def _simulate_metrics(
    transmitter: NumpyTransmitter,
    channel: Channel,
    sweep: Sweep,
    frames: FrameGenerator,
    progress: ProgressCallback | None,
) -> results.SimulatedMetrics:
    config = transmitter.config
    nominal_point = (config.bias, sweep.operating_snr_db)
    snr_points = [(config.bias, snr_db) for snr_db in sweep.snr_db]
    bias_points = [(bias, sweep.operating_snr_db) for bias in sweep.bias]
    all_points = [nominal_point, *snr_points, *bias_points]
    counts_by_point = count_errors(transmitter, channel, frames, all_points, nominal_point, progress)
    waveform = measure_waveform(transmitter, channel, frames)

    def compute_bers(operating_points: Sequence[OperatingPoint]) -> list[float]:
        return [counts_by_point[point].errors / frames.bit_count for point in operating_points]

    by_snr = results.SnrCurve(snr_db=list(sweep.snr_db), ber=compute_bers(snr_points))
    by_bias = results.BiasCurve(bias=list(sweep.bias), ber=compute_bers(bias_points))
    return results.SimulatedMetrics(
        required_snr_db=find_ber_crossing(by_snr.snr_db, by_snr.ber, frames.bit_count),
        best_bias=find_ber_crossing(by_bias.bias, by_bias.ber, frames.bit_count),
        ber=compute_bers([nominal_point])[0],
        lost_frames=sum(counts.lost_frames for counts in counts_by_point.values()),
        clipped_fraction=waveform.clipped_fraction,
        alpha=waveform.curve.alpha,
        sdr_db=_get_sdr_db(waveform.curve),
        papr_db=_find_papr_db(waveform.papr_ccdf),
        by_papr=results.PaprCurve(papr_db=PAPR_DB.tolist(), ccdf=waveform.papr_ccdf.tolist()),
        by_snr=by_snr,
        by_bias=by_bias,
        spectrum_db=results.Spectra(
            sent=_round_values(theory.to_db(waveform.spectrum)),
            error=_round_values(theory.to_db(waveform.error_spectrum)),
            received=_round_values(theory.to_db(waveform.received_spectrum)),
        ),
        constellation=_sample_constellation(config, counts_by_point[nominal_point]),
    )


def _predict_metrics(config: TransmitterConfig, channel: Channel, sweep: Sweep) -> results.TheoryMetrics:
    link_theory = LinkTheory(config, channel)
    snrs = np.linspace(sweep.snr_db[0], sweep.snr_db[-1], _CURVE_POINTS).tolist()
    biases = np.linspace(sweep.bias[0], sweep.bias[-1], _CURVE_POINTS).tolist()
    max_bits = int(config.get_carrier_bits(config.first_qam).max())
    clipping = theory.compute_clipping_model(config.bias, config.full_scale)
    ccdf = theory.compute_papr_ccdf(PAPR_DB, config.fft)
    return results.TheoryMetrics(
        required_snr_db=link_theory.compute_required_snr_db(config.bias),
        unclipped_snr_db=link_theory.compute_required_snr_db(None),
        best_bias=link_theory.find_minimum_bias(sweep.operating_snr_db),
        ber=link_theory.compute_ber(sweep.operating_snr_db, config.bias),
        clipped_fraction=theory.compute_clipped_fraction(config.bias, config.full_scale),
        alpha=clipping.alpha,
        sdr_db=_get_sdr_db(clipping),
        papr_db=_find_papr_db(ccdf),
        by_papr=results.PaprCurve(papr_db=PAPR_DB.tolist(), ccdf=ccdf.tolist()),
        by_snr=results.TheorySnrCurve(
            snr_db=snrs,
            ber=[link_theory.compute_ber(snr_db, config.bias) for snr_db in snrs],
            unclipped_ber=[link_theory.compute_ber(snr_db, None) for snr_db in snrs],
        ),
        by_bias=results.BiasCurve(
            bias=biases, ber=[link_theory.compute_ber(sweep.operating_snr_db, bias) for bias in biases]
        ),
        constellation=_create_constellation(qam.compute_grid(max_bits) / qam.compute_rms_level(max_bits)),
    )


def _get_sdr_db(model: theory.BussgangModel) -> float | None:
    return model.sdr_db if model.distortion > _MIN_DISTORTION else None


def _find_papr_db(ccdf: NDArray[np.float64]) -> float | None:
    return float(PAPR_DB[np.argmax(ccdf <= _PAPR_PROBABILITY)]) if ccdf[-1] <= _PAPR_PROBABILITY else None


def _sample_constellation(config: TransmitterConfig, counts: ErrorCounts) -> results.Constellation:
    """Returns equalised points of the carriers with the most bits."""
    bits = config.get_carrier_bits(config.first_qam)
    points = np.zeros(0, complex) if counts.points is None else counts.points[:, bits == bits.max()].ravel()
    return _create_constellation(points[: min(_MAX_CONSTELLATION_POINTS, 2000 + (100 << bits.max()))])


def _create_constellation(points: NDArray) -> results.Constellation:
    return results.Constellation(i=_round_values(points.real), q=_round_values(points.imag))


def _round_values(values: NDArray) -> list[float]:
    return np.round(values, 3).tolist()
