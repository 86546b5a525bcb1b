"""Compares simulations through the transmitters and the receiver with closed-form theory."""

import numpy as np
import pytest

from bench.link_quality import MAX_LOSS_DB, measure_required_snr
from owc_embed import Receiver
from owc_embed.ofdm import qam, theory
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.simulation.bit_errors import FrameGenerator, count_errors, find_ber_crossing
from owc_embed.ofdm.simulation.prediction import LinkTheory
from owc_embed.ofdm.simulation.waveform import PAPR_DB, measure_waveform

FLAT_CHANNEL = Channel.from_settings({})


@pytest.mark.parametrize(("order", "snr_db"), [(4, 9.80), (16, 16.54), (64, 22.55), (256, 28.41), (1024, 34.26)])
def test_required_snr_and_implementation_losses(order, snr_db):
    snr = measure_required_snr(order, bits=1.5e6)
    assert snr.floating == pytest.approx(snr_db, abs=0.1)
    assert abs(snr.fixed - snr.floating) < MAX_LOSS_DB
    assert abs(snr.floating - snr.known_channel) < 0.05


@pytest.mark.parametrize("kind", [FloatTransmitter, IntegerTransmitter])
@pytest.mark.parametrize(
    ("bias", "alpha", "distortion", "sdr_db", "tolerance_db"),
    [
        (1, 0.84134, 4.323e-2, 12.14, 0.1),
        (2, 0.97725, 5.179e-3, 22.66, 0.15),
        (3, 0.99865, 2.015e-4, 36.95, 0.5),
        (8, 0.97725, 5.179e-3, 22.66, 0.15),  # the top rail
    ],
)
def test_clipping_distortion_matches_bussgang_theory(kind, bias, alpha, distortion, sdr_db, tolerance_db):
    config = TransmitterConfig.from_settings({"fft": 1024, "qam": 4, "bias": bias})
    payload = np.random.default_rng(0).bytes(600 * config.count_payload_bytes(4))
    reception = Receiver(config).receive(FLAT_CHANNEL.propagate(kind(config).frame(payload), config))
    sent = qam.get_point_table()[kind(config).map_payload(payload)]
    received = reception.points * reception.response
    gain = np.mean(received / sent).real
    error = np.mean(np.abs(received - gain * sent) ** 2)
    assert reception.response.mean() == pytest.approx(alpha, abs=0.002)
    assert theory.to_db(error / distortion) == pytest.approx(0, abs=tolerance_db)
    assert theory.to_db(gain**2 / error) == pytest.approx(sdr_db, abs=tolerance_db)


@pytest.mark.parametrize(("order", "bias"), [(4, 1.220), (16, 1.771), (64, 2.236), (256, 2.648), (1024, 3.021)])
def test_minimum_bias_at_3_db_margin(order, bias):
    link_theory = LinkTheory(TransmitterConfig.from_settings({"fft": 4096, "qam": order}), FLAT_CHANNEL)
    assert link_theory.find_minimum_bias(link_theory.compute_required_snr_db(None) + 3) == pytest.approx(
        bias, abs=0.002
    )


def test_ber_with_loading_gains_and_an_led():
    bits = {"1-60": 7, "61-150": 4, "151-200": 3, "201-240": 1}
    gains = {"100-150": 1.5}
    config = TransmitterConfig.from_settings({"fft": 512, "bits": bits, "gains": gains, "pilots": "8-240/16"})
    channel = Channel.from_settings({"sample_rate": 1e8, "led_cutoff": 1.5e7, "led_saturation": 9, "delay": 123})
    frames = FrameGenerator(config, frame_count=4, frame_symbols=200, seed=0)
    for (bias, snr_db), counts in count_errors(IntegerTransmitter(config), channel, frames, [(3, 20), (3, 25)]).items():
        assert counts.errors / frames.bit_count == pytest.approx(
            LinkTheory(config, channel).compute_ber(snr_db, bias), rel=0.1
        )


def test_waveform_statistics_match_theory():
    config = TransmitterConfig.from_settings({"fft": 256, "qam": 64, "bias": 2, "full_scale": 4.5, "dac_bits": 8})
    waveform = measure_waveform(
        IntegerTransmitter(config), FLAT_CHANNEL, FrameGenerator(config, frame_count=2, frame_symbols=1000, seed=0)
    )
    assert vars(waveform.curve) == pytest.approx(vars(theory.compute_clipping_model(2, 4.5)), rel=0.04)
    assert waveform.clipped_fraction == pytest.approx(theory.compute_clipped_fraction(2, 4.5), rel=0.04)
    assert waveform.papr_ccdf == pytest.approx(theory.compute_papr_ccdf(PAPR_DB, 256), abs=0.05)
    assert waveform.spectrum.mean() == pytest.approx(waveform.curve.alpha**2 + waveform.curve.distortion, rel=0.02)
    assert waveform.error_spectrum.mean() == pytest.approx((4.5 / 256) ** 2 / 12, rel=0.1)


def test_crossing_interpolates_but_never_extrapolates():
    snrs = [14, 16, 18, 20]
    bers = theory.compute_qam_ber(4, theory.from_db(snrs)).tolist()
    assert find_ber_crossing(snrs, bers, 10**7) == pytest.approx(16.54, abs=0.02)
    assert find_ber_crossing(snrs[:2], bers[:2], 10**7) is None
    assert find_ber_crossing(snrs[2:], bers[2:], 10**7) is None
