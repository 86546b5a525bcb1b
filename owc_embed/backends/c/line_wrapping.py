"""Wraps the long lines of generated C. Their length depends on the export's name and data, so templates cannot."""

import re
from collections.abc import Iterator

MAX_LINE_LENGTH = 120
_MAX_INDENT = 64
_MIN_SEGMENT_LENGTH = 24
_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_IN_COMMENT = "\1"
_IN_STRING = "\2"
_SEPARATORS = (";", ",", "{", "||", "&&", " ?", " :")


def wrap_long_lines(source: str) -> str:
    """Returns `source` with the same tokens, in lines of at most MAX_LINE_LENGTH columns."""
    masked_source = mask_comments_and_strings(source)
    lines: list[str] = []
    in_directive = False
    for line, mask in zip(source.split("\n"), masked_source.split("\n"), strict=True):
        in_directive = in_directive or mask.lstrip().startswith("#")
        lines += _wrap_line(line, mask, in_directive) if len(line) > MAX_LINE_LENGTH else [line]
        in_directive = in_directive and line.endswith("\\")
    return "\n".join(lines)


def mask_comments_and_strings(source: str) -> str:
    """Returns text of the same length and lines as `source`, in which only code is recognisable."""
    return _COMMENT_OR_STRING.sub(_mask_token, source)


def _mask_token(match: re.Match[str]) -> str:
    """Replaces each character of a comment or a string literal, except newlines, with a marker."""
    marker = _IN_STRING if match[0].startswith('"') else _IN_COMMENT
    return "\n".join(marker * len(line) for line in match[0].split("\n"))


def _wrap_line(line: str, mask: str, in_directive: bool) -> Iterator[str]:
    """Splits `line`, whose comments and strings are marked in `mask`. Directives continue with a backslash."""
    indent = len(line) - len(line.lstrip())
    excess_indent = max(indent - _MAX_INDENT, 0)
    indent -= excess_indent
    start = excess_indent
    prefix = ""
    comment_indent = indent if line.lstrip().startswith("* ") else indent + 1
    while len(prefix) + len(line) - start > MAX_LINE_LENGTH:
        stop = start + MAX_LINE_LENGTH - len(prefix) - 2
        index = _find_break(line, mask, start + (1 if prefix else indent + 3), stop)
        if index is None:  # a backslash and a newline may split any token
            stop -= line[stop - 1] == "\\"
            yield f"{prefix}{line[start:stop]}\\"
            prefix = ""
            start = stop
            indent = 0
            continue
        in_comment = mask[index] == _IN_COMMENT
        yield prefix + line[start:index].rstrip() + (" \\" if in_directive and not in_comment else "")
        prefix = " " * comment_indent + "* " if in_comment else " " * (indent + 4)
        if not in_comment:
            comment_indent = indent + 5
        start = index + 1
    yield prefix + line[start:]


def _find_break(line: str, mask: str, start: int, stop: int) -> int | None:
    """Returns the index of the best space in `line[start:stop]` to break at, or None if there is none.

    The order of preference is: before a trailing comment, after a separator at the lowest nesting depth, the last.
    """
    candidates = []
    depth = 0
    for index in range(start, stop):
        depth += (mask[index] in "([") - (mask[index] in ")]")
        if line[index] != " " or mask[index] == _IN_STRING or line[index + 1 :] in ("\\", "*/"):
            continue
        is_code = mask[index] == " " and index - start >= _MIN_SEGMENT_LENGTH
        precedes_comment = mask[index] == " " and mask[index + 1] == _IN_COMMENT
        follows_separator = is_code and line.endswith(_SEPARATORS, 0, index)
        candidates.append((precedes_comment, follows_separator, -depth if follows_separator else 0, index))
    return max(candidates)[-1] if candidates else None
