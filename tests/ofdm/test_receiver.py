import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from owc_embed import OwcError, Receiver
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.qam import QAM_ORDERS
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.resampling import resample_stream
from owc_embed.ofdm.theory import compute_mean_ber
from owc_embed.ofdm.waveform import FFT_SIZES

LINK = {"fft": 256, "qam": 256, "cyclic_prefix": 32, "bias": 5}


def send_frame(symbols=20, kind=IntegerTransmitter, **changes):
    transmitter = kind(TransmitterConfig.from_settings(LINK | changes))
    payload = np.random.default_rng(0).bytes(symbols * transmitter.payload_bytes)
    return transmitter.config, payload, transmitter.frame(payload).astype(float)


def add_noise(samples, config, snr_db):
    return samples + compute_noise_std(config, snr_db) * np.random.default_rng(1).standard_normal(len(samples))


@st.composite
def draw_links(draw):
    fft = draw(st.sampled_from(FFT_SIZES))
    last = fft // 2 - 1
    generator = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    roles = generator.random(last)
    unused = draw(st.sampled_from([0, 0.1, 0.7]))
    pilots = draw(st.sampled_from([0, 0.03, 0.2]))
    link = {
        "fft": fft,
        "cyclic_prefix": draw(st.sampled_from([0, 1, fft // 16, fft]) | st.integers(0, fft)),
        "dac_bits": draw(st.integers(12, 16)),
        "bias": 6,
        "full_scale": 12,
        "scramble": draw(st.booleans()),
        "scrambler_seed": draw(st.integers(1, 2**32 - 1)),
        "preamble": draw(st.sampled_from([1, 2, 3, 16])),
        "unused": 1 + np.flatnonzero(roles < unused),
        "pilots": 1 + np.flatnonzero(roles > 1 - pilots),
    }
    link |= (
        {"bits": generator.integers(0, 11, last)} if draw(st.booleans()) else {"qam": draw(st.sampled_from(QAM_ORDERS))}
    )
    if draw(st.booleans()):
        link["gains"] = generator.uniform(0.3, 1, last)
    try:
        return TransmitterConfig.from_settings(link)
    except OwcError:
        assume(False)  # less than one byte per symbol


@settings(max_examples=4 * settings().max_examples)
@given(draw_links(), st.sampled_from([FloatTransmitter, IntegerTransmitter]), st.data())
def test_loopback_is_exact(config, kind, data):
    transmitter = kind(config)
    symbols = data.draw(st.integers(1, 6))
    if order := data.draw(st.sampled_from([None, *config.list_qam_orders()])):
        transmitter.qam = order
    size = symbols * transmitter.payload_bytes
    payload = np.random.default_rng(data.draw(st.integers(0, 2**32 - 1))).bytes(size)
    if config.scramble and data.draw(st.booleans()):
        payload = bytes([data.draw(st.integers(0, 255))]) * size
    frame = transmitter.frame(payload).astype(float)
    assume(not transmitter.clipped)
    delay = data.draw(st.integers(0, 5000))
    idle = data.draw(st.sampled_from([0, 2 ** (config.dac_bits - 1)]))
    gain = data.draw(st.sampled_from([1, -3.7, 1e-9, 1e6]))
    offset = data.draw(st.floats(-1e5, 1e5))
    reception = Receiver(config).receive(gain * (np.pad(frame, (delay, 0), constant_values=idle) + offset), qam=order)
    assert (reception.start, reception.payload) == (delay, payload)


@pytest.mark.parametrize("unused", [[], "1-10,90-127"])
@pytest.mark.parametrize(
    "taps",
    [
        pytest.param(0.8 ** np.arange(200), id="tail beyond the prefix"),
        pytest.param(np.r_[1, np.zeros(31), 0.6], id="echo at the prefix's end"),
        pytest.param(np.r_[0.6, np.zeros(29), 1], id="strongest path last"),
    ],
)
def test_long_channels_decode_without_errors(taps, unused):
    config, payload, frame = send_frame(unused=unused, qam=64)
    channel = Channel.from_settings({"sample_rate": 1e9, "impulse_response": taps, "delay": 77})
    assert Receiver(config).decode(add_noise(channel.propagate(frame, config), config, 60), 20) == payload


def test_short_channel_decodes_without_prefix():
    config, payload, frame = send_frame(cyclic_prefix=0, qam=16)
    assert Receiver(config).decode(np.convolve(frame, 0.4 ** np.arange(30))) == payload


def test_smoothed_response_has_lower_error_than_preamble_estimate():
    config, _, frame = send_frame(1, qam=4)
    channel = Channel.from_settings({"sample_rate": 1e8, "led_cutoff": 2e7})
    response = Receiver(config).receive(add_noise(channel.propagate(frame, config), config, 20), 1).response
    assert np.mean(np.abs(response - channel.compute_frequency_response(256)[1:128]) ** 2) < 0.01 / config.preamble / 5


def test_pilots_track_a_fading_gain():
    config, payload, frame = send_frame(200, pilots="4-127/16", qam=1024)
    fading = 1 + 0.3 * np.sin(np.arange(202).clip(2) / 10 - 0.2)
    faded = Channel.from_settings({}).propagate(frame, config) * fading.repeat(config.symbol_samples)
    reception = Receiver(config).receive(add_noise(faded, config, 45))
    assert reception.payload == payload
    assert reception.gains / reception.gains[0] == pytest.approx(fading[2:], abs=0.003)


def test_first_frame_is_decoded_and_trailing_silence_is_ignored():
    config, payload, frame = send_frame(5)
    samples = add_noise(np.pad(np.tile(frame, 2), (900, 0), "mean") * 10 / 4096, config, 45)
    assert Receiver(config).receive(samples, 5).start == 900
    assert Receiver(config).decode(np.pad(frame, (0, 20_000), "mean")).startswith(payload)


def capture_frame(settings, symbols=30, snr_db=45, **changes):
    """Sends a frame on carriers up to 0.4 fft through the channel `settings`, with idle samples on both sides."""
    fft = changes.get("fft", LINK["fft"])
    config, payload, frame = send_frame(symbols, **{"unused": f"{int(0.4 * fft)}-{fft // 2 - 1}"} | changes)
    channel = Channel.from_settings({"sample_rate": 1e6, "adc_rms_fraction": 0.025, **settings})
    return config, payload, channel.capture_codes(np.pad(frame, 700, "median"), config, snr_db, adc_bits=16)


def compute_ber(sent, received):
    return np.unpackbits(np.frombuffer(sent, np.uint8) ^ np.frombuffer(received, np.uint8)).mean()


@pytest.mark.parametrize("clock_offset_ppm", [-100, 7, 100])
@pytest.mark.parametrize(
    "changes",
    [
        {"fft": 64, "qam": 4, "cyclic_prefix": 8, "symbols": 2000},
        {"fft": 1024, "qam": 16},
        {"fft": 1024, "qam": 256, "preamble": 1},
        {"fft": 1024, "qam": 64, "preamble": 16},
    ],
    ids=str,
)
def test_clock_offset_is_tracked(changes, clock_offset_ppm):
    config, payload, codes = capture_frame({"clock_offset_ppm": clock_offset_ppm, "delay": 0.4}, **changes)
    reception = Receiver(config).receive(codes, changes.get("symbols", 30))
    assert reception.payload == payload
    assert reception.clock_offset_ppm == pytest.approx(clock_offset_ppm, abs=0.5)
    assert Receiver(config).decode(codes).startswith(payload)


@pytest.mark.parametrize(("amplitude", "frequency"), [(12, 100), (12, 240), (0.2, 100)])
@pytest.mark.parametrize("fft", [64, 1024])
def test_flicker_is_cancelled(fft, amplitude, frequency):
    settings = {"flicker_amplitude": amplitude, "flicker_frequency": frequency, "clock_offset_ppm": 50}
    config, payload, codes = capture_frame(settings, fft=fft, qam=64)
    assert Receiver(config).decode(codes, 30) == payload


def test_flicker_harmonics_are_cancelled():
    config, payload, frame = send_frame(100, qam=16)
    rectified_sine = 2000 * np.abs(np.sin(np.pi * 1e-4 * np.arange(len(frame))))
    assert Receiver(config).decode(frame + rectified_sine, 100) == payload


def test_impairments_cost_no_sensitivity():
    bers = []
    for impairments in ({}, {"clock_offset_ppm": 100, "flicker_amplitude": 12}):
        config, payload, codes = capture_frame(impairments, 300, 14, qam=16)
        bers.append(compute_ber(payload, Receiver(config).decode(codes, 300)))
    assert bers == pytest.approx([compute_mean_ber(np.array([4]), np.array([10**1.4]))] * 2, rel=0.12)


@pytest.mark.parametrize("settings", [{"delay": 0.5}, {"led_cutoff": 1e5}, {"adc_rms_fraction": 0.001}], ids=str)
def test_first_frame_is_decoded_when_a_later_one_correlates_better(settings):
    config, payload, weak = capture_frame(settings, 5, qam=16)
    _, _, strong = capture_frame({}, 6, qam=16)
    reception = Receiver(config).receive(np.r_[weak, strong], 5)
    assert (reception.payload, reception.start) == (payload, pytest.approx(700, abs=1))


@pytest.mark.parametrize("symbols", [20, None])
@pytest.mark.parametrize("order", [4, 16, 256])
@pytest.mark.parametrize("step", [0.5, 0.99, 1.003])
def test_capture_at_another_rate_is_rejected(step, order, symbols):
    config, _, codes = capture_frame({}, qam=order)
    with pytest.raises(OwcError, match="sample rate"):
        Receiver(config).decode(np.concatenate(list(resample_stream([codes.astype(float)], step))), symbols)


def test_undecodable_frames_are_rejected():
    config, _, codes = capture_frame({}, 100, qam=16)
    for samples, options, message in [
        (np.delete(codes, slice(15_000, 15_100)), {"symbols": 99}, r"from about data symbol [45]\d on"),
        (capture_frame({}, qam=4)[2], {}, "only a part of the constellation"),
        (codes, {"qam": 4}, "do not match the constellation"),
        (capture_frame({}, 100, 3, qam=16)[2], {}, "do not match the constellation"),
    ]:
        with pytest.raises(OwcError, match=message):
            Receiver(config).receive(samples, **options)


def test_carriers_that_fade_under_clock_offset_are_named():
    config, _, codes = capture_frame({"clock_offset_ppm": 50}, 60, qam=16, unused=[])
    with pytest.raises(OwcError, match=r"carriers from 12\d up fade"):
        Receiver(config).decode(codes, 60)


def test_invalid_input_is_rejected():
    config, _, frame = send_frame(pilots="4-127/4")
    period = config.symbol_samples
    for samples, options, message in [
        (np.random.default_rng(0).normal(size=50_000), {}, "Found no frame"),
        (np.zeros(5000), {}, "Found no frame"),
        (frame[2 * period :], {}, "Found no frame"),
        (np.pad(frame, (3000, 0), "mean"), {"within": 1000}, "Found no frame"),
        (frame[period:], {}, "begin 288 into the frame's preamble"),
        (frame[:100], {}, "at least 864 samples, but there are 100"),
        (frame[: 9 * period], {"symbols": 20}, "only 7 of 20 data symbols"),
        (np.append(frame, np.nan), {}, "sample 6336 is nan"),
        (frame.reshape(2, -1), {}, "one-dimensional array of real numbers"),
        (frame * 1j, {}, "one-dimensional array of real numbers"),
        (frame, {"symbols": 0}, "symbols must be a positive integer"),
        (frame, {"qam": 12}, "qam must be a power of two from 4 to 1024"),
    ]:
        with pytest.raises(OwcError, match=message):
            Receiver(config).receive(samples, **options)
    with pytest.raises(OwcError, match=r"set transmitter\.preamble to 1 or more"):
        Receiver(LINK | {"preamble": 0})
