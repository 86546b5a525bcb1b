"""Selects the parts of a suite to run."""

import sys
from collections.abc import Collection


def select_parts(parts: Collection[str]) -> list[str]:
    """Returns the `parts` named on the command line, or all of them."""
    if set(sys.argv[1:]) - set(parts):
        raise SystemExit(f"Choose from {', '.join(parts)}. Default: all.")
    return sys.argv[1:] or list(parts)
