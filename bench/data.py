"""Locates the published data sets."""

import os
from pathlib import Path


def find_data_file(relative_path: str) -> Path:
    directory = os.environ.get("OWC_EMBED_DATA")
    if not directory or not (Path(directory) / relative_path).is_file():
        raise SystemExit(f"Set OWC_EMBED_DATA to a directory that contains {relative_path} (see docs/data.md).")
    return Path(directory) / relative_path
