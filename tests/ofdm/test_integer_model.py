import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owc_embed.common.errors import OwcError
from owc_embed.components.transmitter.c_artifact import measure_sqnr_db
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.waveform import FFT_SIZES
from tests.links import create_config, draw_biases, draw_configs, generate_payloads


@given(config=draw_configs(), seed=st.integers(0, 2**16), data=st.data())
def test_error_from_float_reference_is_within_bound(config, seed, data):
    model = IntegerTransmitter(config)
    reference = FloatTransmitter(config)
    for order in (None, *config.list_qam_orders()[::4]):
        if order:
            model.qam = order
            reference.qam = model.qam
            model.bias = data.draw(draw_biases(config.full_scale))
            reference.bias = model.bias
        payload = generate_payloads(model, seed)
        codes = model.symbols(payload)
        assert codes.max() < 2**config.dac_bits
        assert np.abs(codes - reference.symbols(payload))[~model.saturated].max(initial=0) <= model.plan.error_bound
        assert np.abs(model.preamble() - reference.preamble()).max() <= model.plan.error_bound or model.saturated[0]


@pytest.mark.parametrize("fft", FFT_SIZES)
def test_sqnr_of_typical_links_is_at_least_62_db(fft):
    for order, full_scale in (
        (4, 4),
        (16, 10),
        (32, 6),
        (64, 6.5),
        (256, 8),
        (512, 12.7),
        (128, 13),
        (1024, 16),
        (16, 20),
    ):
        assert measure_sqnr_db(create_config(fft=fft, qam=order, full_scale=full_scale)) >= 62, (order, full_scale)


@pytest.mark.parametrize("fft", FFT_SIZES)
@pytest.mark.parametrize("order", [4, 16, 1024])
def test_constant_payloads_saturate_and_do_not_wrap(fft, order):
    """Their waveform is an impulse. Saturation reduces its magnitude, but must preserve its sign."""
    config = create_config(fft=fft, qam=order, scramble=False, bias=5)
    model = IntegerTransmitter(config)
    reference = FloatTransmitter(config)
    points = model.map_payload(np.repeat([0x00, 0xFF, 0x55, 0xAA], model.payload_bytes))
    signal = model.modulate_points(points) / model.plan.level
    exact = reference.modulate_points(points)
    assert model.saturated[0] or fft < 1024
    peaks = np.arange(4), np.abs(exact).argmax(axis=1)
    assert (signal[peaks] * np.sign(exact[peaks]) > 1).all()
    assert ((signal * exact).sum(axis=1) > 0).all()
    assert ((signal**2).sum(axis=1) <= 1.01 * (exact**2).sum(axis=1)).all()


@pytest.mark.parametrize("link", [{"qam": 8}, {"qam": 1024}, {"bits": {"1-9": 7, "12-30": 1}}], ids=str)
def test_every_payload_bit_changes_the_waveform(link):
    model = IntegerTransmitter(create_config(fft=64, scramble=False, **link))
    base = np.random.default_rng(0).integers(0, 256, model.payload_bytes, np.uint8)
    flips = np.packbits(np.eye(8 * len(base), dtype=np.uint8), axis=1)
    assert len(np.unique(model.symbols(np.vstack([base, base ^ flips])), axis=0)) == 1 + len(flips)


def test_full_scale_below_fixed_point_minimum_is_rejected():
    with pytest.raises(OwcError, match=r"full_scale must be in \[1\.\d+, 64\]"):
        IntegerTransmitter(create_config(fft=4096, qam=256, unused="2-2047", full_scale=1, dac_bits=16))
