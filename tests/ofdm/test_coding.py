"""The NumPy codes against libfec and reedsolo."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.coding.libfec import Libfec
from owc_embed.common.errors import OwcError
from owc_embed.ofdm.coding import CODES, count_coded_bits, decode_frame, encode_frame, reed_solomon
from tests.coding import CONVOLUTIONAL_CODES, add_noise, draw_corrupt_blocks, draw_frames
from tests.support import need_library, need_module

PATTERNS = {"conv-1/2": "11", "conv-2/3": "1110", "conv-3/4": "111001"}


@pytest.fixture(scope="module")
def libfec():
    need_library("fec")
    return Libfec()


def decode_with_libfec(libfec, code, soft, byte_count):
    mask = np.resize([flag == "1" for flag in PATTERNS[code]], 16 * byte_count + 12)
    values = np.full(len(mask), 128, np.uint8)
    values[mask] = 2 + 36 * soft
    return np.packbits(libfec.decode_convolutional(values), bitorder="little").tobytes()


@given(st.sampled_from(CODES), draw_frames(600))
def test_a_clean_frame_is_decoded(code, frame):
    bits = encode_frame(code, frame)
    assert len(bits) == count_coded_bits(code, len(frame))
    assert decode_frame(code, np.append(7 * bits, np.uint8(3)), len(frame)) == frame


@given(st.sampled_from(CONVOLUTIONAL_CODES), draw_frames(100))
def test_libfec_decodes_our_convolutional_code(libfec, code, frame):
    assert decode_with_libfec(libfec, code, 7 * encode_frame(code, frame), len(frame)) == frame


def test_the_impulse_response_is_the_generators():
    outputs = encode_frame("conv-1/2", b"\1").reshape(-1, 2)[:7].T
    assert [int("".join(map(str, row)), 2) for row in outputs] == [0o133, 0o171]


@pytest.mark.parametrize(("code", "noise"), [("conv-1/2", 0.8), ("conv-2/3", 0.64), ("conv-3/4", 0.53)])
def test_the_sliding_traceback_finds_a_path_as_likely_as_libfec(libfec, code, noise):
    frame = np.random.default_rng(0).bytes(1000)
    soft = add_noise(encode_frame(code, frame), noise, seed=1)
    decoded = decode_frame(code, soft, len(frame))
    expected = decode_with_libfec(libfec, code, soft, len(frame))
    distances = [np.abs(7 * encode_frame(code, path).astype(int) - soft).sum() for path in (decoded, expected, frame)]
    assert distances[0] <= distances[1] < distances[2]


@given(draw_frames(600))
def test_reed_solomon_blocks_equal_reedsolo(frame):
    assert reed_solomon.encode_blocks(frame) == need_module("reedsolo").RSCodec(16).encode(frame)


@given(draw_frames(239))
def test_reed_solomon_parity_equals_libfec(libfec, data):
    assert reed_solomon.compute_parity(data) == libfec.compute_parity(data)


@given(draw_corrupt_blocks())
def test_reed_solomon_corrects_what_libfec_corrects(libfec, case):
    sent, received, error_count = case
    expected, result = libfec.decode_reed_solomon(received)
    assert reed_solomon.correct_block(received) == (expected if result >= 0 else None)
    assert (reed_solomon.correct_block(received) == sent) == (error_count <= 8)


def test_an_uncorrectable_block_is_returned_as_received():
    bits = encode_frame("rs-255-239", bytes(300))
    bits[: 8 * 9] = 1
    bits[-8 * 20] = 1
    assert decode_frame("rs-255-239", 7 * bits, 300) == b"\xff" * 9 + bytes(291)


def test_bad_arguments_are_named():
    with pytest.raises(OwcError, match="turbo"):
        encode_frame("turbo", b"")
    with pytest.raises(OwcError, match="needs 28 soft values, got 27"):
        decode_frame("conv-1/2", np.zeros(27, np.uint8), 1)
