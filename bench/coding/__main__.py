"""The decoders' cycles, host speed and bit error rate, against libfec and libcorrect."""

import numpy as np
from numpy.typing import NDArray

from bench.coding.decoders import Decoders
from bench.coding.libfec import Libfec
from bench.parts import select_parts
from bench.report import format_upper_bound, print_header, print_row
from bench.timing import measure_cpu_seconds
from owc_embed.cpus import BENCH_CPUS
from owc_embed.ofdm.coding import encode_frame, reed_solomon
from owc_embed.ofdm.coding.convolutional import MAX_SOFT

_CODE = "conv-1/2"
_FRAME_BYTES = 1000
_CHUNK_SIZE = 368  # the coded bits of one 16-QAM symbol at N = 256
_SOFT_STEP = 0.55  # in standard deviations of the noise
_LIBFEC_SOFT_SCALE = 32  # levels for an amplitude of 1
_BER_FRAME_BYTES = 50_000
_BER_TARGET = 1e-5
# Eb/N0 in dB, with the number of frames for ours and for libfec.
_BER_POINTS = {3.0: (10, 10), 4.0: (100, 50), 4.4: (250, 50)}

# Cycles per information bit on each of BENCH_CPUS. The peers are recorded baselines, not run here.
_VITERBI_TARGETS = (210, 680, 410)
_VITERBI_RAM_TARGET = 3000
_VITERBI_BASELINES = {
    "libfec 9750ca0": ("1,576", "2,041", "1,238", "65,000"),
    "libcorrect ee82e66": ("1,576", "2,856", "1,881", "12,000"),
}
_RS_TARGETS = {0: (14, 20, 20), 8: (34, 40, 45)}  # by the number of corrupt bytes
_RS_RAM_TARGET = 1000
_RS_BASELINES = {0: ("35", "40", "48", "12,000"), 8: ("69", "81", "91", "12,000")}
_RS_BLOCK_COUNT = 10


def _get_noise_std(eb_n0_db: float) -> float:
    """For amplitudes of ±1 at rate 1/2."""
    return 10 ** (-eb_n0_db / 20)


def _add_noise(bits: NDArray[np.uint8], std: float, generator: np.random.Generator) -> NDArray[np.float32]:
    return 2 * bits.astype(np.float32) - 1 + std * generator.standard_normal(len(bits), np.float32)


def _quantize(received: NDArray[np.float32], step: float, max_value: int) -> NDArray[np.uint8]:
    return np.clip(received / step + (max_value + 1) / 2, 0, max_value).astype(np.uint8)


def _create_noisy_frame() -> tuple[bytes, NDArray[np.uint8], NDArray[np.uint8]]:
    """Returns a frame, and its soft values at an Eb/N0 of 5 dB for our decoder and for libfec."""
    generator = np.random.default_rng(0)
    frame = generator.bytes(_FRAME_BYTES)
    std = _get_noise_std(5)
    received = _add_noise(encode_frame(_CODE, frame), std, generator)
    return frame, _quantize(received, _SOFT_STEP * std, MAX_SOFT), _quantize(received, 1 / _LIBFEC_SOFT_SCALE, 255)


def _create_corrupt_block(error_count: int, seed: int) -> bytes:
    generator = np.random.default_rng(seed)
    block = np.frombuffer(reed_solomon.encode_blocks(generator.bytes(reed_solomon.DATA_BYTES)), np.uint8).copy()
    block[generator.choice(len(block), error_count, replace=False)] ^= generator.integers(1, 256, error_count, np.uint8)
    return block.tobytes()


def _print_cycle_row(title: str, cycles: list[float], targets: tuple[int, ...], ram: int, ram_target: int) -> None:
    cells = [format_upper_bound(value, target, ",.1f") for value, target in zip(cycles, targets, strict=True)]
    print_row([title, "ours", *cells, format_upper_bound(ram, ram_target)])


def measure_cycles() -> None:
    print_header(
        "Estimated cycles per information bit; the peers are recorded baselines",
        ["Code", "Decoder", *(cpu.name for cpu in BENCH_CPUS), "RAM with stack, bytes"],
    )
    platforms = [Decoders(cpu.name) for cpu in BENCH_CPUS]
    frame, soft, _ = _create_noisy_frame()
    frames, costs = zip(
        *(decoders.decode_convolutional(_CODE, soft, len(frame), _CHUNK_SIZE) for decoders in platforms), strict=True
    )
    assert set(frames) == {frame}
    ram = platforms[0].viterbi_size + max(cost.stack for cost in costs)
    cycles = [cost.cycles / (8 * len(frame)) for cost in costs]
    _print_cycle_row(_CODE, cycles, _VITERBI_TARGETS, ram, _VITERBI_RAM_TARGET)
    for peer, figures in _VITERBI_BASELINES.items():
        print_row([_CODE, peer, *figures])
    for error_count, targets in _RS_TARGETS.items():
        title = f"rs-255-239, {error_count} errors"
        blocks = [_create_corrupt_block(error_count, seed) for seed in range(_RS_BLOCK_COUNT)]
        assert {decoders.correct_block(block)[1] for block in blocks for decoders in platforms} == {error_count}
        results = [[decoders.measure_correction(block) for block in blocks] for decoders in platforms]
        cycles = [max(cost.cycles for cost in row) / (8 * reed_solomon.DATA_BYTES) for row in results]
        stack = max(cost.stack for row in results for cost in row)
        _print_cycle_row(title, cycles, targets, stack, _RS_RAM_TARGET)
        print_row([title, "libcorrect ee82e66", *_RS_BASELINES[error_count]])


def measure_host_speed() -> None:
    print_header("Information Mbit/s on one host core, called from Python", ["Code", "Ours", "libfec", "Ratio"])
    decoders = Decoders("host")
    libfec = Libfec()
    frame, soft, libfec_soft = _create_noisy_frame()
    block = _create_corrupt_block(reed_solomon.MAX_ERRORS, seed=0)
    cases = {
        _CODE: (
            len(frame),
            lambda: decoders.decode_convolutional(_CODE, soft, len(frame), _CHUNK_SIZE),
            lambda: libfec.decode_convolutional(libfec_soft),
        ),
        "rs-255-239, 8 errors": (
            reed_solomon.DATA_BYTES,
            lambda: decoders.correct_block(block),
            lambda: libfec.decode_reed_solomon(block),
        ),
    }
    for title, (byte_count, *calls) in cases.items():
        rate, libfec_rate = (8e-6 * byte_count / measure_cpu_seconds(call) for call in calls)
        print_row([title, f"{rate:.1f}", f"{libfec_rate:.1f}", f"{rate / libfec_rate:.1f}×"])


def measure_bit_error_rate() -> None:
    print_header(
        f"Bit error rate of {_CODE}, with BPSK in simulated Gaussian noise",
        ["Eb/N0, dB", "Ours, 3-bit soft values", "Bits", "libfec, 8-bit soft values", "Bits"],
    )
    decoders = Decoders("host")
    libfec = Libfec()
    generator = np.random.default_rng(0)
    frame = np.frombuffer(generator.bytes(_BER_FRAME_BYTES), np.uint8)
    coded_bits = encode_frame(_CODE, frame.tobytes())
    for eb_n0_db, frame_counts in _BER_POINTS.items():
        std = _get_noise_std(eb_n0_db)
        error_count = 0
        libfec_error_count = 0
        for index in range(frame_counts[0]):
            received = _add_noise(coded_bits, std, generator)
            soft = _quantize(received, _SOFT_STEP * std, MAX_SOFT)
            decoded, _ = decoders.decode_convolutional(_CODE, soft, len(frame), _CHUNK_SIZE)
            error_count += int(np.bitwise_count(np.frombuffer(decoded, np.uint8) ^ frame).sum())
            if index < frame_counts[1]:
                bits = libfec.decode_convolutional(_quantize(received, 1 / _LIBFEC_SOFT_SCALE, 255))
                libfec_error_count += int(np.bitwise_count(np.packbits(bits, bitorder="little") ^ frame).sum())
        bit_count, libfec_bit_count = (8 * len(frame) * count for count in frame_counts)
        target = _BER_TARGET if eb_n0_db == max(_BER_POINTS) else None
        ours = [format_upper_bound(error_count / bit_count, target, ".1e"), f"{bit_count:.0e}"]
        print_row([f"{eb_n0_db}", *ours, f"{libfec_error_count / libfec_bit_count:.1e}", f"{libfec_bit_count:.0e}"])


_PARTS = {"cycles": measure_cycles, "host": measure_host_speed, "errors": measure_bit_error_rate}

if __name__ == "__main__":
    for part in select_parts(_PARTS):
        _PARTS[part]()
