"""Reed-Solomon (255,239) over GF(256) modulo 0x11D, with generator roots 2^0 to 2^15.

A block is its data, then its parity, with the coefficient of the highest power first. A shortened block omits leading
zeros. Other polynomials here have the constant coefficient first.
"""

from functools import reduce
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

FIELD_POLYNOMIAL = 0x11D
BLOCK_BYTES = 255
PARITY_BYTES = 16
DATA_BYTES = BLOCK_BYTES - PARITY_BYTES
MAX_ERRORS = PARITY_BYTES // 2

POWERS = np.array(
    list(accumulate(range(BLOCK_BYTES - 1), lambda x, _: x << 1 ^ (x >> 7) * FIELD_POLYNOMIAL, initial=1)), np.uint8
)
LOGARITHMS = np.concatenate([[0], np.argsort(POWERS)])  # entry 0 is unused
_PRODUCTS = np.pad(POWERS[np.add.outer(LOGARITHMS[1:], LOGARITHMS[1:]) % BLOCK_BYTES], (1, 0))


def _multiply_polynomials(left: NDArray[np.uint8], right: NDArray[np.uint8]) -> NDArray[np.uint8]:
    product = np.zeros(len(left) + len(right) - 1, np.uint8)
    for degree, coefficient in enumerate(left):
        product[degree : degree + len(right)] ^= _PRODUCTS[coefficient, right]
    return product


_GENERATOR = reduce(_multiply_polynomials, (np.array([root, 1], np.uint8) for root in POWERS[:PARITY_BYTES]))
# The parity of each one-byte block, as a little-endian integer.
_FEEDBACK = [int.from_bytes(row.tobytes(), "little") for row in _PRODUCTS[:, _GENERATOR[-2::-1]]]


def count_coded_bytes(byte_count: int) -> int:
    return byte_count + PARITY_BYTES * -(-byte_count // DATA_BYTES)


def compute_parity(data: bytes) -> bytes:
    register = 0
    for byte in data:
        register = register >> 8 ^ _FEEDBACK[byte ^ (register & 0xFF)]
    return register.to_bytes(PARITY_BYTES, "little")


def encode_blocks(frame: bytes) -> bytes:
    """Appends the parity to each DATA_BYTES bytes of `frame`. The last block is shortened."""
    blocks = (frame[offset : offset + DATA_BYTES] for offset in range(0, len(frame), DATA_BYTES))
    return b"".join(block + compute_parity(block) for block in blocks)


def decode_blocks(received: bytes) -> bytes:
    """Inverts `encode_blocks`. The data of an uncorrectable block is returned as received."""
    blocks = (received[offset : offset + BLOCK_BYTES] for offset in range(0, len(received), BLOCK_BYTES))
    return b"".join((correct_block(block) or block)[:-PARITY_BYTES] for block in blocks)


def correct_block(block: bytes) -> bytes | None:
    """Returns the codeword that differs from `block` in at most MAX_ERRORS bytes, or None if there is none."""
    coefficients = np.frombuffer(block, np.uint8)[::-1].copy()
    syndromes = _evaluate_polynomial(coefficients, np.arange(PARITY_BYTES))
    if not syndromes.any():
        return block
    locator = _find_error_locator(syndromes)
    degrees = np.flatnonzero(_evaluate_polynomial(locator, -np.arange(len(block))) == 0)
    if len(degrees) != len(locator) - 1 or len(degrees) > MAX_ERRORS:
        return None
    # Forney's formula. With 2^0 as the first root, the denominator is the sum of the locator's odd terms.
    evaluator = _multiply_polynomials(locator, syndromes)[:PARITY_BYTES]
    odd_terms = np.where(np.arange(len(locator)) % 2, locator, 0)
    coefficients[degrees] ^= _divide_elements(
        _evaluate_polynomial(evaluator, -degrees), _evaluate_polynomial(odd_terms, -degrees)
    )
    return coefficients[::-1].tobytes()


def _find_error_locator(syndromes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Returns the shortest recurrence that generates `syndromes` (Berlekamp-Massey)."""
    locator = np.zeros(PARITY_BYTES + 1, np.uint8)
    locator[0] = 1
    correction = locator
    length = 0
    for index in range(PARITY_BYTES):
        correction = np.insert(correction[:-1], 0, 0)
        discrepancy = np.bitwise_xor.reduce(_PRODUCTS[locator[: index + 1], syndromes[index::-1]])
        updated = locator ^ _PRODUCTS[discrepancy, correction]
        if discrepancy and 2 * length <= index:
            correction = _divide_elements(locator, discrepancy)
            length = index + 1 - length
        locator = updated
    return locator[: length + 1]


def _evaluate_polynomial(coefficients: NDArray[np.uint8], exponents: NDArray[np.integer]) -> NDArray[np.uint8]:
    """Returns the value at 2^e for each e in `exponents`."""
    powers = POWERS[np.outer(exponents, np.arange(len(coefficients))) % BLOCK_BYTES]
    return np.bitwise_xor.reduce(_PRODUCTS[coefficients, powers], axis=1)


def _divide_elements(numerators: NDArray[np.uint8], denominators: ArrayLike) -> NDArray[np.uint8]:
    return _PRODUCTS[numerators, POWERS[-LOGARITHMS[np.asarray(denominators)] % BLOCK_BYTES]]
