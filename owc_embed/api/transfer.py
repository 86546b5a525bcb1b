"""`encode` and `decode`: a file as a waveform of packets, and back."""

import os
from pathlib import Path
from typing import Any

from owc_embed.common.parallel import ProgressCallback
from owc_embed.tasks.transfer.decoding import decode_capture
from owc_embed.tasks.transfer.encoding import encode_file
from owc_embed.tasks.transfer.results import IncompleteFileError
from owc_embed.waveforms.options import CaptureOptions

__all__ = ["IncompleteFileError", "decode", "encode"]


def encode(
    link: Any,
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    compiler: str | None = None,
    force: bool = False,
    progress: ProgressCallback | None = None,
) -> dict[str, Any]:
    """Writes the waveform that sends `file` over `link` to `out`: a .npy, .csv, .wav or SigMF file."""
    return encode_file(link, Path(file), Path(out), compiler, force, progress or _ignore_progress).to_dict()


def decode(
    link: Any,
    capture: Any,
    out: str | os.PathLike[str],
    *,
    sample_rate: float | None = None,
    column: str | int | None = None,
    report: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    compiler: str | None = None,
    force: bool = False,
    progress: ProgressCallback | None = None,
) -> dict[str, Any]:
    """Writes the file in `capture`, a path or an array, to `out`, and an HTML page to `report` unless it is None.

    If a packet is missing, it does not write `out`, and raises IncompleteFileError, whose `result` lists the packets.
    """
    options = CaptureOptions.from_options(
        {"sample_rate": sample_rate, "column": column, "encoding": encoding, "decimal": decimal}
    )
    report_path = None if report is None else Path(report)
    result = decode_capture(
        link, capture, Path(out), report_path, options, compiler, force, progress or _ignore_progress
    )
    return result.to_dict()


def _ignore_progress(title: str, completed_count: int, total_count: int) -> None:
    pass
