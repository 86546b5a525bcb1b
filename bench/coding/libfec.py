"""Debian's libfec (libfec-dev): the oracle of the tests, and the peer on the host."""

import cffi
import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.coding import reed_solomon

_DECLARATIONS = """
void *create_viterbi27(int);
int init_viterbi27(void *, int);
int update_viterbi27_blk(void *, void *, int);
int chainback_viterbi27(void *, void *, unsigned, unsigned);
void delete_viterbi27(void *);
void *init_rs_char(int, int, int, int, int, int);
void encode_rs_char(void *, void *, void *);
int decode_rs_char(void *, void *, int *, int);
void free_rs_char(void *);
"""


class Libfec:
    """Raises OSError if the library is not installed."""

    def __init__(self) -> None:
        self._ffi = cffi.FFI()
        self._ffi.cdef(_DECLARATIONS)
        self._library = self._ffi.dlopen("fec")
        self._rs_codecs: dict[int, object] = {}

    def decode_convolutional(self, soft: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Returns the bits before the tail. `soft` has two values in [0, 255] for each step."""
        bit_count = len(soft) // 2 - 6
        decoder = self._ffi.gc(self._library.create_viterbi27(bit_count), self._library.delete_viterbi27)
        output = np.zeros(bit_count // 8, np.uint8)
        self._library.init_viterbi27(decoder, 0)
        self._library.update_viterbi27_blk(decoder, self._ffi.from_buffer(soft), bit_count + 6)
        self._library.chainback_viterbi27(decoder, self._ffi.from_buffer(output), bit_count, 0)
        return np.unpackbits(output)

    def compute_parity(self, data: bytes) -> bytes:
        parity = bytearray(reed_solomon.PARITY_BYTES)
        codec = self._get_rs_codec(len(data) + len(parity))
        self._library.encode_rs_char(codec, self._ffi.from_buffer(data), self._ffi.from_buffer(parity))
        return bytes(parity)

    def decode_reed_solomon(self, block: bytes) -> tuple[bytes, int]:
        """Returns the block after decoding, and the number of corrected bytes, which is negative on failure."""
        buffer = bytearray(block)
        codec = self._get_rs_codec(len(block))
        result = self._library.decode_rs_char(codec, self._ffi.from_buffer(buffer), self._ffi.NULL, 0)
        return bytes(buffer), result

    def _get_rs_codec(self, block_bytes: int) -> object:
        if block_bytes not in self._rs_codecs:
            codec = self._library.init_rs_char(8, 0x11D, 0, 1, 16, 255 - block_bytes)
            self._rs_codecs[block_bytes] = self._ffi.gc(codec, self._library.free_rs_char)
        return self._rs_codecs[block_bytes]
