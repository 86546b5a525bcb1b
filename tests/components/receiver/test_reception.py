"""What the generated C and the float reference receive, through each impairment."""

import numpy as np
import pytest

from owc_embed import OwcError
from owc_embed.ofdm.coding import CODES
from owc_embed.ofdm.packet.events import ReceiverCounters
from owc_embed.ofdm.packet.format import PacketHeader
from owc_embed.ofdm.packet.reference import ReferenceReceiver
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from tests.packet_streams import LINKS, capture_stream, create_packets, get_receiver, list_payloads

LINK = LINKS["default"]
SYMBOL_SAMPLES = LINK.transmitter.symbol_samples
IMPAIRMENTS = {
    "flicker": {"flicker_amplitude": 12, "adc_rms_fraction": 0.03},
    "ac_coupling": {"ac_coupling_cutoff": 3000},
    "inverted": {"adc_rms_fraction": -0.1},
    "weak": {"adc_rms_fraction": 0.005},
    "half_sample_delay": {"delay": 37.5},
    "led": {"led_cutoff": 1.2e5, "snr_db": 35},
    "late_echo": {"taps": {0: 1, 15: 0.5}, "snr_db": 32},
    "weak_first_path": {"taps": {0: 0.5, 13: 1}, "snr_db": 32},
    "fast_clock": {"clock_offset_ppm": 100},
    "slow_clock": {"clock_offset_ppm": -100},
    "combined": {
        "flicker_amplitude": 12,
        "adc_rms_fraction": -0.025,
        "ac_coupling_cutoff": 500,
        "clock_offset_ppm": 100,
        "delay": 0.4,
        "led_cutoff": 2.5e5,
        "snr_db": 32,
    },
}


@pytest.mark.parametrize("name", ["default", "large"])
@pytest.mark.parametrize("impairment", IMPAIRMENTS)
def test_consecutive_uncoded_packets_survive(name, impairment):
    payloads, packets = create_packets(LINKS[name], 3, 1500)
    codes = capture_stream(LINKS[name], packets, **{"snr_db": 26} | IMPAIRMENTS[impairment])
    receiver = get_receiver(name)
    assert list_payloads(receiver.receive(codes)) == payloads
    assert receiver.counters == ReceiverCounters(3, 0, 0)
    assert list_payloads(ReferenceReceiver(LINKS[name]).receive(codes)) == payloads


@pytest.mark.parametrize("offset", [-1700, 1700])
def test_ambient_light_is_ignored(offset):
    payloads, packets = create_packets(LINK, 2, 100)
    codes = capture_stream(LINK, packets, adc_rms_fraction=0.015).astype(int) + offset
    assert list_payloads(get_receiver("default").receive(codes)) == payloads


@pytest.mark.parametrize("ppm", [-100, 100])
def test_a_long_packet_is_tracked_and_measured(ppm):
    payloads, packets = create_packets(LINKS["large"], 1, 20000)
    codes = capture_stream(LINKS["large"], packets, 26, clock_offset_ppm=ppm, delay=500)
    (event,) = get_receiver("large").receive(codes)
    assert event.payload == payloads[0]
    assert event.clock_offset_ppm == pytest.approx(ppm, abs=0.5)
    assert event.start_sample == pytest.approx(500, abs=1)


@pytest.mark.parametrize("snr_db", [6, 15, 25])
def test_snr_is_reported(snr_db):
    _, packets = create_packets(LINK, 12, 20, qam=4)
    codes = capture_stream(LINK, packets, snr_db)
    for receiver in (get_receiver("default"), ReferenceReceiver(LINK)):
        assert np.mean([event.snr_db for event in receiver.receive(codes)]) == pytest.approx(snr_db, abs=0.5)


def test_reference_reports_points_and_carrier_snr():
    _, packets = create_packets(LINK, 1, 1000, qam=4)
    (event,) = ReferenceReceiver(LINK).receive(capture_stream(LINK, packets, 30, led_cutoff=1e5) * 1e-3)
    assert np.abs(np.abs(event.points) - 1).mean() < 0.1
    assert event.carrier_snr_db[0] - event.carrier_snr_db[-1] == pytest.approx(9.7, abs=1.5)


def test_the_header_selects_the_code_and_the_order():
    settings = [(fec, 4 << index % 9) for index, fec in enumerate(CODES * 2)]
    payloads = [bytes([index]) * (index * 79) for index in range(len(settings))]
    transmitter = PacketTransmitter(LINK)
    packets = [transmitter.transmit(payload, *setting) for payload, setting in zip(payloads, settings, strict=True)]
    events = get_receiver("default").receive(capture_stream(LINK, packets, 50, delay=0.3))
    assert list_payloads(events) == payloads
    assert [(event.fec, event.qam) for event in events] == settings


@pytest.mark.parametrize(
    ("fec", "snr_db"), [("conv-1/2", 11.5), ("conv-2/3", 14), ("conv-3/4", 15), ("rs-255-239", 17)]
)
def test_codes_correct_what_uncoded_packets_lose(fec, snr_db):
    for code, min_count, max_count in [(fec, 9, 10), ("none", 0, 1)]:
        _, packets = create_packets(LINK, 10, 1000, fec=code)
        events = get_receiver("default").receive(capture_stream(LINK, packets, snr_db, clock_offset_ppm=50))
        assert min_count <= len(list_payloads(events)) <= max_count


@pytest.mark.parametrize("name", ["small", "loaded"])
def test_other_links_deliver_every_code(name):
    transmitter = PacketTransmitter(LINKS[name])
    packets = [transmitter.transmit(code.encode() * 30, code) for code in CODES]
    codes = capture_stream(LINKS[name], packets, 60, delay=3.5, clock_offset_ppm=20)
    assert list_payloads(get_receiver(name).receive(codes)) == [code.encode() * 30 for code in CODES]


@pytest.mark.parametrize("name", ["default", "large", "small"])
@pytest.mark.parametrize("gap_symbols", [0, 1])
def test_the_packet_after_a_truncated_one_is_found(name, gap_symbols):
    link = LINKS[name]
    payloads, (first, second) = create_packets(link, 2, 1000)
    gap = PacketTransmitter(link).generate_idle_symbols(gap_symbols)
    for length in np.arange(1, 16) * link.transmitter.symbol_samples // 2:
        events = get_receiver(name).receive(capture_stream(link, [first[:length], gap, second]))
        assert list_payloads(events) == payloads[1:], length


def test_each_failure_is_reported_and_counted():
    payloads, packets = create_packets(LINK, 4, 400)
    packets[0][2 * SYMBOL_SAMPLES : 4 * SYMBOL_SAMPLES] = packets[0][5 * SYMBOL_SAMPLES : 7 * SYMBOL_SAMPLES]
    packets[1][6 * SYMBOL_SAMPLES : 7 * SYMBOL_SAMPLES] = packets[1].mean()
    packets[2] = packets[2][: 5 * SYMBOL_SAMPLES]
    receiver = get_receiver("default")
    events = receiver.receive(capture_stream(LINK, packets))
    assert [event.fate for event in events] == ["lost_header", "failed_crc", "truncated", "ok"]
    assert [event.payload for event in events] == [None, None, None, payloads[3]]
    assert receiver.counters == ReceiverCounters(1, 1, 2)


@pytest.mark.parametrize(
    "header", [PacketHeader(20001, 16, "none"), PacketHeader(5, 16, "conv-1/2"), PacketHeader(5, None, "none")]
)
def test_a_header_that_the_build_does_not_support_is_lost(header):
    transmitter = PacketTransmitter(LINKS["large"])
    packet = transmitter.modulate_points(
        np.vstack([transmitter.map_preamble(), transmitter.map_header(header.to_bytes())])
    )
    assert [event.fate for event in get_receiver("large").receive(capture_stream(LINKS["large"], [packet]))] == [
        "lost_header"
    ]


def test_a_tone_between_packets_does_not_hide_them():
    payloads, packets = create_packets(LINK, 5, 100, fec="conv-1/2")
    parts = [part for packet in packets for part in (PacketTransmitter(LINK).generate_idle_symbols(5), packet)]
    frequency = 1e6 * 30.5 / SYMBOL_SAMPLES  # its sign alternates between symbols, like the preamble's
    receiver = get_receiver("default")
    codes = capture_stream(LINK, parts, tone_amplitude=0.2, tone_frequency=frequency)
    assert list_payloads(receiver.receive(codes)) == payloads


def test_noise_and_constants_give_no_packet():
    noise = np.random.default_rng(0).integers(0, 4096, 2_000_000)
    assert get_receiver("default").receive(np.concatenate([noise, np.zeros(5000, int), np.full(5000, 4095)])) == []


@pytest.mark.parametrize("codes", [[[1, 2]], [-1], [65536], [0.5]])
def test_invalid_codes_are_rejected(codes):
    with pytest.raises(OwcError, match="ADC codes"):
        get_receiver("default").receive(codes)
