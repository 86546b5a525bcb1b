"""Throughput on one host core, beside the OFDM framing of Debian's liquid-dsp (libliquid-dev).

That build has no convolutional codes. At rate 1/2, the peer's time is therefore that of its uncoded framing for twice
the bits, plus that of the Viterbi decoder of Debian's libfec, which liquid-dsp would call.
"""

from collections.abc import Callable

import cffi
import numpy as np

from bench.coding.libfec import Libfec
from bench.receiver.streams import create_link, simulate_packets
from bench.report import format_speed_up, print_header, print_row
from bench.timing import measure_cpu_seconds
from owc_embed.components.receiver.compiled import CompiledReceiver

_PACKET_COUNT = 40
_PACKET_BYTES = 1000
_SNR_DB = 25
_SPEED_UP_TARGET = 2
_DECLARATIONS = """
typedef struct { unsigned check, fec0, fec1, mod_scheme; } properties;
typedef struct { unsigned detected, valid_headers, valid_payloads; unsigned long bytes; } statistics;
const char *liquid_libversion(void);
int liquid_getopt_str2crc(const char *);
int liquid_getopt_str2fec(const char *);
int liquid_getopt_str2mod(const char *);
void *ofdmflexframegen_create(unsigned, unsigned, unsigned, void *, properties *);
int ofdmflexframegen_assemble(void *, const void *, const void *, unsigned);
int ofdmflexframegen_write(void *, void *, unsigned);
int ofdmflexframegen_destroy(void *);
void *ofdmflexframesync_create(unsigned, unsigned, unsigned, void *, int (*)(), void *);
int ofdmflexframesync_execute(void *, void *, unsigned);
statistics ofdmflexframesync_get_framedatastats(void *);
int ofdmflexframesync_destroy(void *);
"""


def compute_megabits_per_second(decode: Callable[[], object]) -> float:
    return 8e-6 * _PACKET_COUNT * _PACKET_BYTES / measure_cpu_seconds(decode)


def measure_liquid(fft_size: int) -> tuple[str, float]:
    """Returns its version, and its uncoded throughput on `fft_size` / 2 complex carriers."""
    ffi = cffi.FFI()
    ffi.cdef(_DECLARATIONS)
    liquid = ffi.dlopen("liquid")
    carrier_count = fft_size // 2
    shape = (carrier_count, carrier_count // 16, 0, ffi.NULL)
    codes = [liquid.liquid_getopt_str2fec(b"none")] * 2
    fields = [liquid.liquid_getopt_str2crc(b"crc32"), *codes, liquid.liquid_getopt_str2mod(b"qam16")]
    framer = liquid.ofdmflexframegen_create(*shape, ffi.new("properties *", fields))
    generator = np.random.default_rng(0)
    blocks = []
    for _ in range(_PACKET_COUNT):
        liquid.ofdmflexframegen_assemble(framer, bytes(8), generator.bytes(_PACKET_BYTES), _PACKET_BYTES)
        is_complete = False
        while not is_complete:
            blocks.append(np.zeros(shape[0] + shape[1], np.complex64))
            is_complete = liquid.ofdmflexframegen_write(framer, ffi.from_buffer(blocks[-1]), len(blocks[-1]))
    liquid.ofdmflexframegen_destroy(framer)
    samples = np.concatenate(blocks)
    samples += (generator.normal(0, 10 ** (-_SNR_DB / 20) / np.sqrt(2), (len(samples), 2)) @ [1, 1j]).astype(
        np.complex64
    )
    callback = ffi.callback("int()", lambda: 0)
    synchronizer = liquid.ofdmflexframesync_create(*shape, callback, ffi.NULL)

    def decode_samples() -> None:
        liquid.ofdmflexframesync_execute(synchronizer, ffi.from_buffer(samples), len(samples))

    decode_samples()
    if (count := liquid.ofdmflexframesync_get_framedatastats(synchronizer).valid_payloads) < 0.9 * _PACKET_COUNT:
        raise SystemExit(f"liquid-dsp decoded {count} of {_PACKET_COUNT} packets, so its time is not comparable.")
    rate = compute_megabits_per_second(decode_samples)
    liquid.ofdmflexframesync_destroy(synchronizer)
    return ffi.string(liquid.liquid_libversion()).decode(), rate


def measure_libfec() -> float:
    libfec = Libfec()
    soft = np.random.default_rng(0).integers(256, size=2 * (8 * _PACKET_BYTES + 6), dtype=np.uint8)
    return 8e-6 * _PACKET_BYTES / measure_cpu_seconds(lambda: libfec.decode_convolutional(soft))


def measure_receiver(fft_size: int, fec: str) -> float:
    stream = simulate_packets(create_link(fft_size, fec), _PACKET_COUNT, _PACKET_BYTES, 0, is_consecutive=True)
    codes = stream.add_noise(_SNR_DB, np.random.default_rng(0))
    receiver = CompiledReceiver(stream.link)
    assert [event.payload for event in receiver.receive(codes)] == stream.payloads
    return compute_megabits_per_second(lambda: receiver.receive(codes))


def report_host_throughput() -> None:
    print_header("Mbit/s of 1,000-byte 16-QAM packets on one host core", ["N", "Code", "Ours", "liquid-dsp", "Ratio"])
    for fft_size in (512, 1024):
        version, uncoded_rate = measure_liquid(fft_size)
        for fec, peer_rate in {"none": uncoded_rate, "conv-1/2": 1 / (2 / uncoded_rate + 1 / measure_libfec())}.items():
            rate = measure_receiver(fft_size, fec)
            ratio = format_speed_up(rate / peer_rate, _SPEED_UP_TARGET)
            print_row([str(fft_size), fec, f"{rate:.1f}", f"{peer_rate:.1f} (version {version})", ratio])
