"""Marks every function and table of an export with the macros of common/flash.c.j2 that can move it to RAM.

GCC has no pragma that sets the section of a whole file, so each definition needs an attribute.
"""

import re

from owc_embed.backends.c.line_wrapping import mask_comments_and_strings

_FUNCTION_DEFINITION = r"(?:\w+ |__attribute__\(\(.*\)\) )+\**\w+\([^;{}#]*\)\s*\{"


def mark_definitions(source: str, name: str) -> str:
    """Returns `source` unchanged unless it defines the macros. Functions that are always inlined get no mark."""
    prefix = name.upper()
    if f"#define {prefix}_FUNCTION\n" not in source:
        return source
    pattern = rf"^(?:(?P<indent> *)(?=static const [^;(]*[={{])|(?!{prefix}_INLINE )(?={_FUNCTION_DEFINITION}))"
    pieces = []
    start = 0
    for match in re.finditer(pattern, mask_comments_and_strings(source), re.MULTILINE):
        pieces += [source[start : match.end()], f"{prefix}_{'FUNCTION' if match['indent'] is None else 'TABLE'} "]
        start = match.end()
    return "".join([*pieces, source[start:]])
