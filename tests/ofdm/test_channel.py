import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.resampling import resample_stream

CONFIG = TransmitterConfig.from_settings({"fft": 64, "qam": 4, "full_scale": 16, "dac_bits": 8})


def generate_cosine(positions, frequency):
    return np.cos(2 * np.pi * frequency * positions)


def test_led_gain_is_minus_3_db_at_cutoff():
    response = Channel.from_settings({"sample_rate": 64e6, "led_cutoff": 20e6}).compute_frequency_response(64)
    assert np.abs(response[[0, 20]]) ** 2 == pytest.approx([1, 0.5])


def test_led_is_linear_for_small_drive_and_saturates():
    light = Channel.from_settings({"led_saturation": 8}).compute_optical_power(np.array([0.1, 8, 64]))
    assert light == pytest.approx([0.1, 8 / 2**0.25, 8], rel=1e-4)


@pytest.mark.parametrize(
    ("rate", "taps"), [(1e9, [6, 0, 0, 2]), (5e8, [6, 1, 1]), (2e9, [3, 3, 0, 0, 0, 0, 1, 1]), (1e3, [8, 0])]
)
def test_resampling_preserves_dc_gain_and_delays(rate, taps):
    channel = Channel.from_settings({"sample_rate": rate, "impulse_response": [0, 0, 3e-6, 0, 0, 1e-6, 0]})
    assert 8 * channel.taps == pytest.approx(taps, abs=1e-4)


def test_propagation_applies_delay_and_echo():
    config = TransmitterConfig.from_settings({"fft": 64, "qam": 4, "full_scale": 16, "dac_bits": 8})
    channel = Channel.from_settings({"sample_rate": 1e9, "impulse_response": [3, 1], "delay": 2})
    assert channel.propagate(np.array([128, 0]), config) == pytest.approx([4, 4, 7, 2, 3])
    assert [channel.compute_energy_beyond_prefix(prefix) for prefix in (0, 1)] == pytest.approx([0.1, 0])


@pytest.mark.parametrize("clock_offset_ppm", [0, 100, -1000])
def test_clock_offset_and_fractional_delay_move_the_sampling_instants(clock_offset_ppm):
    channel = Channel.from_settings({"clock_offset_ppm": clock_offset_ppm, "delay": 3.25})
    received = channel.propagate(128 + 16 * generate_cosine(np.arange(20_000), 0.4), CONFIG)
    positions = np.arange(len(received)) * (1 + clock_offset_ppm * 1e-6) - 3.25
    assert positions[-1] == pytest.approx(19_999, abs=1)
    assert received[50:-50] == pytest.approx(8 + generate_cosine(positions, 0.4)[50:-50], abs=1e-3)


def test_flicker_and_tone_have_their_amplitudes_and_frequencies():
    settings = {"sample_rate": 1e4, "flicker_amplitude": 12, "tone_amplitude": 0.5, "tone_frequency": 2300}
    received = Channel.from_settings(settings).propagate(np.full(100, 128), CONFIG)
    expected = np.zeros(51)
    expected[[0, 1, 23]] = [8, 6, 0.25]
    assert np.abs(np.fft.rfft(received, norm="forward")) == pytest.approx(expected, abs=1e-9)


def test_ac_coupling_removes_the_mean_and_halves_the_power_at_cutoff():
    channel = Channel.from_settings({"sample_rate": 1e6, "ac_coupling_cutoff": 1000})
    received = channel.propagate(128 + 16 * generate_cosine(np.arange(20_000), 1e-3), CONFIG)[5000:]
    assert (received.mean(), received.var()) == pytest.approx((0, 0.25), abs=3e-3)
    assert abs(channel.compute_frequency_response(1000)[1]) ** 2 == pytest.approx(2 * received.var())


def test_ac_coupling_attenuates_flicker():
    channel = Channel.from_settings({"sample_rate": 1e6, "ac_coupling_cutoff": 100, "flicker_amplitude": 2})
    assert channel.propagate(np.full(10_000, 128), CONFIG).var() == pytest.approx(1, rel=1e-3)


def test_adc_scales_inverts_and_clips():
    channel = Channel.from_settings({"adc_rms_fraction": -0.125})
    codes = channel.capture_codes(np.array([128, 144, 112, 228, 28]), CONFIG, 100, adc_bits=10)
    assert codes.tolist() == [512, 384, 640, 0, 1023]


@pytest.mark.parametrize("step", [0.37, 1, 1.00005, 2.5, 48.3])
@pytest.mark.parametrize("chunk_count", [1, 700])
def test_stream_is_resampled_without_aliasing(step, chunk_count):
    indices = np.arange(int(1000 * step))
    frequency = 0.4 / max(step, 1)
    samples = 3 + generate_cosine(indices, frequency) + (step > 2) * generate_cosine(indices, 0.7 / step)
    resampled = np.concatenate(list(resample_stream(np.array_split(samples, chunk_count), step)))
    assert len(resampled) == int(indices[-1] / step) + 1
    expected = 3 + generate_cosine(np.arange(len(resampled)) * step, frequency)
    assert resampled[100:-100] == pytest.approx(expected[100:-100], abs=1e-3)


def test_snr_is_the_mean_over_data_carriers():
    config = TransmitterConfig.from_settings({"fft": 64, "qam": 4, "unused": "9-31", "pilots": 8, "gains": {"8": 3}})
    assert compute_noise_std(config, 20) ** 2 / 64 == pytest.approx(1 / (2 * (7 + 9)) / 100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"led_cutoff": 1e6}, "channel.led_cutoff requires channel.sample_rate"),
        ({"sample_rate": 1e8, "led_cutoff": 20}, r"channel.led_cutoff must be a number in \[10000,"),
        ({"sample_rate": "100 MHz"}, r"channel.sample_rate must be a number in \[1000,"),
        ({"delay": -1}, r"channel.delay must be a number in \[0, 100000"),
        ({"flicker_amplitude": 3}, "channel.flicker_amplitude requires channel.sample_rate"),
        ({"sample_rate": 1e6, "tone_amplitude": 1}, "channel.tone_amplitude requires channel.tone_frequency"),
        ({"sample_rate": 1e6, "ac_coupling_cutoff": 6e5}, r"ac_coupling_cutoff must be a number in \(0, 500000\]"),
        ({"adc_rms_fraction": 0}, "adc_rms_fraction must be a non-zero number"),
        ({"snr": 3}, "Did you mean 'snr_db'"),
        ({"sample_rate": 1e9, "impulse_response": []}, "must have a positive sum"),
        ({"sample_rate": 1e9, "impulse_response": [1, "x"]}, "a table's path or a list of numbers"),
        ({"sample_rate": 1e9, "impulse_response": [1], "link": "D1"}, "channel.link selects rows of a table"),
        ({"sample_rate": 1e9, "impulse_response": [1, 1], "bin_ns": 1e6}, "too long"),
    ],
)
def test_invalid_input_is_rejected(settings, message):
    with pytest.raises(OwcError, match=message):
        Channel.from_settings(settings)
