"""Reads the TOML files that users write."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path

from owc_embed.common.errors import OwcError
from owc_embed.common.files import read_file

MAX_FILE_BYTES = 1 << 20


def read_toml[Parsed](path: Path, kind: str, parse: Callable[[Mapping[str, object]], Parsed]) -> Parsed:
    """Returns `parse` of the tables in `path`. Errors name the file; `kind` is its type, such as "link"."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise OwcError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, the limit for a {kind} file.")
    data = read_file(path)
    try:
        return parse(tomllib.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise OwcError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise OwcError(f"{path} is not valid TOML: {error}.") from error
    except OwcError as error:
        raise OwcError(f"{path}: {error}") from error
