"""Formats numbers and user-supplied text as C source."""

import re
import textwrap
import unicodedata
import zlib
from collections.abc import Iterable
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.common.errors import OwcError

MAX_NAME_LENGTH = 32
LINE_WIDTH = 110
_KEYS_PER_LINE = 4
# NAME.h would shadow these headers in every file of the user's project.
_STANDARD_HEADERS = (
    "assert complex ctype errno features fenv float inttypes limits locale math memory setjmp signal stdarg stdbool "
    "stddef stdint stdio stdlib string strings time unistd wchar"
)


def check_name(name: str) -> str:
    """Returns `name` if it is valid as the prefix of C symbols and the stem of file names."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or len(name) > MAX_NAME_LENGTH:
        raise OwcError(
            f"The name {name!r} is not a valid C symbol prefix. Use up to {MAX_NAME_LENGTH} letters, digits and "
            f"underscores, beginning with a letter, such as {derive_default_name(name)!r}."
        )
    if name.lower() in _STANDARD_HEADERS.split():
        raise OwcError(f"The name {name!r} would hide the standard header {name.lower()}.h. Choose another.")
    return name


def derive_default_name(text: str) -> str:
    """Returns a C name for the file stem `text`, with a checksum suffix if letters or digits are dropped."""
    name = _sanitize_identifier(text).lower()
    if not name[:1].isalpha() or name in _STANDARD_HEADERS.split():
        name = f"model_{name}"
    composed = unicodedata.normalize("NFC", text)
    is_lossless = len(name) <= MAX_NAME_LENGTH and all(
        letter.isascii() or _sanitize_identifier(letter) for letter in composed
    )
    suffix = "" if is_lossless else f"_{zlib.crc32(composed.encode(errors='surrogateescape')):08x}"
    return name[: MAX_NAME_LENGTH - len(suffix)].rstrip("_") + suffix


def create_macro_names(prefix: str, texts: Iterable[str], used_names: set[str]) -> list[str]:
    """Returns one unique macro name for each of `texts`, and adds the names to `used_names`."""
    names = []
    for index, text in enumerate(texts):
        signed = re.sub(r"^-(?=\d)", "minus ", text)
        name = f"{prefix}_{_sanitize_identifier(signed)[:40].rstrip('_').upper() or index}"
        while name in used_names:
            name += f"_{index}"
        used_names.add(name)
        names.append(name)
    return names


def _sanitize_identifier(text: str) -> str:
    if text.isascii() and text.isalnum():  # such as the names of an image's pixels
        return text
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")


def escape_comment(text: object) -> str:
    """Escapes `text` so that it cannot close or open a comment, form a trigraph or splice two lines."""
    visible = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", visible)


def format_string_literal(text: str) -> str:
    printable_pattern = re.compile(r"[ !#->@-\[\]-~]")  # printable ASCII except the quote, backslash and question mark
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if printable_pattern.match(chr(byte)) else f"\\{byte:03o}" for byte in encoded) + '"'


def format_float32(value: float) -> str:
    """Returns the shortest C literal that rounds to the float32 `value`."""
    return f"{np.float32(value)!s}f"


def format_float64(value: float) -> str:
    return repr(float(value))


def format_integer_array(values: ArrayLike) -> str:
    """Formats `values` as the initialiser, without braces, of an integer array."""
    return _wrap_literals(map(str, np.asarray(values).ravel().tolist()))


def format_threshold_keys(keys: ArrayLike) -> str:
    """Formats the initialiser of a table of threshold `keys`. A comment on each line gives the float32 values."""
    integers = np.asarray(keys, np.int32)
    thresholds = np.where(integers < 0, integers ^ 0x7FFFFFFF, integers).view(np.float32)
    return "\n".join(
        f"    {', '.join(map(str, row))}, /* {'  '.join(map(str, values))} */"
        for row, values in zip(
            batched(integers, _KEYS_PER_LINE, strict=False),
            batched(thresholds, _KEYS_PER_LINE, strict=False),
            strict=True,
        )
    )


def format_macro_calls(arguments: ArrayLike, macro: str, per_line: int) -> str:
    """Formats an array initialiser, without braces, that calls `macro` with each row of `arguments`."""
    rows = np.asarray(arguments)
    call = f" {macro}({', '.join(['%d'] * rows.shape[1])}),"
    lines = ("   " + call * min(per_line, len(rows) - first) for first in range(0, len(rows), per_line))
    return "\n".join(lines) % tuple(rows.ravel().tolist())


def format_real_literal(value: float, real: str) -> str:
    """Formats `value` as a constant of type `real`, "float" or "double". A non-finite one needs <math.h>."""
    with np.errstate(over="ignore"):
        digits = format_float32(value) if real == "float" else format_float64(value)
    if "n" in digits:
        return f"({real})" + ("NAN" if "nan" in digits else "-INFINITY" if value < 0 else "INFINITY")
    return digits


def format_real_array(values: ArrayLike, real: str) -> str:
    """Formats `values` as the initialiser, without braces, of an array of type `real`."""
    return _wrap_literals(format_real_literal(value, real) for value in np.asarray(values).ravel().tolist())


def _wrap_literals(literals: Iterable[str]) -> str:
    words = ", ".join(literals) + ","
    return textwrap.indent("\n".join(re.findall(rf"\S.{{0,{LINE_WIDTH - 6}}},", words)), "    ")


def select_integer_type(values: ArrayLike) -> str:
    """Returns the narrowest C integer type that holds all `values`."""
    array = np.asarray(values)
    low = int(array.min(initial=0))
    high = int(array.max(initial=0))
    for bits in (8, 16, 32):
        if low >= 0 and high < 2**bits and (bits < 32 or high >= 2**31):
            return f"uint{bits}_t"
        if -(2 ** (bits - 1)) <= low and high < 2 ** (bits - 1):
            return f"int{bits}_t"
    raise OverflowError(f"{low} to {high} does not fit in 32 bits")
