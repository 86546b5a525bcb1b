"""User-facing errors, and the formatting that their messages share."""

import difflib
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


class OwcError(Exception):
    """Bad input or a missing tool. The message names the cause and, if there is one, the remedy."""


class UnsupportedError(OwcError):
    """A model, or a part of one, that cannot be exported exactly."""


class VerificationError(OwcError):
    """Generated code that violates its contract."""


def format_suggestion(value: object, names: Iterable[str]) -> str:
    """Returns a sentence that suggests the closest of `names` to `value`, or "" if none is close."""
    spellings = {name.casefold(): name for name in names}
    text = str(value).casefold()
    suffix_matches = [spelling for spelling in spellings if spelling.endswith(f"-{text}")]  # "m7" for "cortex-m7"
    close = suffix_matches or difflib.get_close_matches(text, spellings, n=1)
    return f"Did you mean {spellings[close[0]]!r}?" if close else ""


def create_choice_error(kind: str, value: object, choices: Collection[str]) -> OwcError:
    hints = (format_suggestion(value, choices), f"Choose from {', '.join(choices)}.")
    return OwcError(f"Unknown {kind} {value!r}. {' '.join(filter(None, hints))}")


_FLAGS = {"out_dir": "--out"}  # where a flag is not its keyword with hyphens
_NO_VALUE = object()
_uses_flags = False


@contextmanager
def use_flag_names(uses_flags: bool = True) -> Iterator[None]:
    """Within the block, in every thread, `format_option` names command-line flags."""
    global _uses_flags
    previous = _uses_flags
    _uses_flags = uses_flags
    try:
        yield
    finally:
        _uses_flags = previous


def uses_flag_names() -> bool:
    return _uses_flags


def format_option(keyword: str, value: object = _NO_VALUE) -> str:
    """Names an option as its caller writes it: `max_loss=0.2` in Python, and --max-loss 0.2 on the command line."""
    if not _uses_flags:
        return f"`{keyword}`" if value is _NO_VALUE else f"`{keyword}={value!r}`"
    flag = _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))
    if value is False:
        return "--no-" + flag.removeprefix("--")
    return flag if value is True or value is _NO_VALUE else f"{flag} {shlex.quote(str(value))}"
