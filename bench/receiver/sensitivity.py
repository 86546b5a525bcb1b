"""The Es/N0 at which the generated C loses 10% of its packets, and its false packets."""

import numpy as np

from bench.receiver.streams import ADC_CODES, PacketStream, create_link, simulate_packets
from bench.report import format_upper_bound, print_header, print_row
from owc_embed.components.receiver.compiled import CompiledReceiver

_CLOCK_OFFSETS_PPM = (0, 50, 100)
_TARGETS_DB = {
    (512, "none"): (19.8, 19.8, 20.0),
    (1024, "none"): (19.8, 20.0, 21.0),
    (512, "conv-1/2"): (10.2, 10.2, 10.3),
    (1024, "conv-1/2"): (10.2, 10.2, 10.3),
}
_LOSS_RATE = 0.1
_DISTINCT_PACKETS = 50
_TRIALS = 20  # of all distinct packets, at each of two SNRs
_SNR_OFFSETS_DB = (-0.5, 0.0)  # from the target
# The FFT size, the code, an SNR at which many 100-byte packets fail, and the number of packets.
_THRESHOLD_CASES = ((256, "none", 16.0, 50_000), (256, "rs-255-239", 13.5, 25_000), (256, "conv-1/2", 8.0, 25_000))
_NOISE_SAMPLES = 10**9
_NOISE_BATCH_SAMPLES = 10**6


def measure_loss_rate(receiver: CompiledReceiver, stream: PacketStream, snr_db: float) -> float:
    generator = np.random.default_rng(1)
    payloads = set(stream.payloads)
    events = (event for _ in range(_TRIALS) for event in receiver.receive(stream.add_noise(snr_db, generator)))
    return 1 - sum(event.payload in payloads for event in events) / (_TRIALS * len(payloads))


def report_sensitivity() -> None:
    """The threshold lies on the line through the logarithms of two loss rates."""
    title = (
        f"Es/N0 in dB at which 10% of 1,000-byte 16-QAM packets are lost; {_TRIALS * _DISTINCT_PACKETS:,} at each SNR"
    )
    print_header(title, ["N", "Code", *(f"{ppm} ppm" for ppm in _CLOCK_OFFSETS_PPM)])
    for (fft_size, fec), targets in _TARGETS_DB.items():
        link = create_link(fft_size, fec)
        receiver = CompiledReceiver(link)
        cells = []
        for ppm, target in zip(_CLOCK_OFFSETS_PPM, targets, strict=True):
            stream = simulate_packets(link, _DISTINCT_PACKETS, 1000, ppm)
            snrs = np.add(target, _SNR_OFFSETS_DB)
            rates = [measure_loss_rate(receiver, stream, snr_db) for snr_db in snrs]
            threshold = np.polyval(np.polyfit(np.log(rates), snrs, 1), np.log(_LOSS_RATE))
            cells.append(format_upper_bound(float(threshold), target, ".2f"))
        print_row([str(fft_size), fec, *cells])


def report_false_packets() -> None:
    generator = np.random.default_rng(2)
    columns = ["Code", "Es/N0", "Sent", "Delivered", "Failed CRCs", "Lost headers", "Corrupt"]
    print_header("100-byte packets near the threshold, at N = 256 and 50 ppm", columns)
    for fft_size, fec, snr_db, count in _THRESHOLD_CASES:
        stream = simulate_packets(create_link(fft_size, fec), 250, 100, 50)
        receiver = CompiledReceiver(stream.link)
        valid = {None, *stream.payloads}
        trials = (receiver.receive(stream.add_noise(snr_db, generator)) for _ in range(count // len(stream.payloads)))
        corrupt_count = sum(event.payload not in valid for events in trials for event in events)
        counters = receiver.counters
        figures = (count, counters.packets, counters.failed_crcs, counters.lost_headers)
        print_row([fec, f"{snr_db:g}", *(f"{figure:,}" for figure in figures), format_upper_bound(corrupt_count, 0)])

    print_header("Noise of random levels, half of the time with a tone", ["Samples", "Lost headers", "Packets"])
    receiver = CompiledReceiver(create_link(256, "conv-1/2"))
    for batch in range(_NOISE_SAMPLES // _NOISE_BATCH_SAMPLES):
        samples = generator.standard_normal(_NOISE_BATCH_SAMPLES, np.float32) * np.float32(300 ** generator.random())
        if batch % 2:
            period = generator.integers(5000, 10000)
            tone = np.sin(2 * np.pi * generator.integers(period // 2) / period * np.arange(period))
            samples += np.resize((1000 ** generator.random() * tone).astype(np.float32), len(samples))
        receiver.receive((samples + ADC_CODES // 2).clip(0, ADC_CODES - 1).astype(np.uint16))
    counters = receiver.counters
    print_row([f"{_NOISE_SAMPLES:,}", f"{counters.lost_headers:,}", format_upper_bound(counters.packets, 0)])
