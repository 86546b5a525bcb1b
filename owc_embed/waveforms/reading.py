"""Opens a capture: an array, or a NumPy, WAV, SigMF, MATLAB or text file."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from owc_embed.common.errors import OwcError
from owc_embed.common.extras import import_optional_module
from owc_embed.common.parallel import ProgressCallback
from owc_embed.waveforms import sigmf
from owc_embed.waveforms.capture import (
    CHUNK_SAMPLES,
    HEAD_SAMPLES,
    TIME_STRIDE,
    Capture,
    Column,
    Spool,
    find_stated_rate,
    fit_sample_rate,
    select_columns,
)
from owc_embed.waveforms.options import CaptureOptions
from owc_embed.waveforms.text import read_text_capture

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_BINARY_SUFFIXES = (".npy", ".wav", ".mat", *sigmf.SUFFIXES)
_HDF5_MAT_VERSION = 2  # as scipy reports MATLAB's version 7.3


@contextmanager
def open_capture(capture: object, options: CaptureOptions, progress: ProgressCallback) -> Iterator[Capture]:
    """`capture` is a path or an array. The result's `sample_rate` is the file's own."""
    with ExitStack() as stack:
        if not isinstance(capture, str | os.PathLike):
            with _report_errors("the capture"):
                array = np.asarray(capture)
            result = _select_capture("the capture", _split_array("", lambda: array), None, options)
        else:
            path = Path(capture)
            if path.suffix.lower() not in _TEXT_SUFFIXES + _BINARY_SUFFIXES:
                suffixes = ", ".join(_TEXT_SUFFIXES + _BINARY_SUFFIXES)
                raise OwcError(f"A capture's name must end in one of {suffixes}, got {path}.")
            if path.suffix.lower() in _TEXT_SUFFIXES:
                spool = Spool(stack.enter_context(tempfile.TemporaryFile()))
                with _report_errors(str(path), UnicodeError):
                    result = read_text_capture(path, options, spool, progress)
            else:
                with _report_errors(str(path)):
                    columns, rate = _open_binary_file(path, stack)
                result = _select_capture(path.name, columns, rate, options)
        yield result


@contextmanager
def _report_errors(source: str, parse_error: type[Exception] = Exception) -> Iterator[None]:
    """The libraries' parsers raise many types for a corrupt file."""
    try:
        yield
    except OwcError, MemoryError:
        raise
    except OSError as error:
        raise OwcError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from error
    except parse_error as error:
        raise OwcError(f"Cannot read {source}: it is corrupt or in another format ({str(error)[:200]}).") from error


def _open_binary_file(path: Path, stack: ExitStack) -> tuple[list[Column], float | None]:
    match path.suffix.lower():
        case ".npy":
            return _split_array("", partial(np.lib.format.open_memmap, path, "r")), None
        case ".wav":
            return _open_wav_file(path)
        case ".mat":
            return _open_mat_file(path, stack)
    map_samples, rate = sigmf.open_recording(path)
    return _split_array("", map_samples), rate


def _open_wav_file(path: Path) -> tuple[list[Column], float]:
    from scipy.io import wavfile

    def read_samples(is_mapped: bool) -> tuple[int, Any]:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # about unknown chunks
            return wavfile.read(path, is_mapped)

    try:
        rate, _ = read_samples(True)
    except ValueError:  # 24-bit samples and truncated files cannot be mapped
        rate, samples = read_samples(False)
        return _split_array("", lambda: samples), rate
    return _split_array("", lambda: read_samples(True)[1]), rate


def _open_mat_file(path: Path, stack: ExitStack) -> tuple[list[Column], float | None]:
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == _HDF5_MAT_VERSION:
            h5py = import_optional_module("h5py", "hdf5", f"Reading {path.name}")
            variables = stack.enter_context(h5py.File(path))
        else:
            variables = matlab.loadmat(file, simplify_cells=True)
    arrays = dict(_flatten_variables(variables))
    scalars = {name.rpartition(".")[2]: float(np.ravel(array)[0]) for name, array in arrays.items() if array.size == 1}
    columns = [
        column
        for name, array in arrays.items()
        if array.size >= HEAD_SAMPLES
        for column in _split_array(name, partial(arrays.__getitem__, name))
    ]
    return columns, find_stated_rate(scalars)


def _flatten_variables(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the real arrays of `variables` and of the structures in it."""
    for name, value in variables.items():
        if name.startswith(("__", "#")):
            continue
        if isinstance(value, Mapping):
            yield from _flatten_variables(value, f"{prefix}{name}.")
        elif isinstance(value, int | float):
            yield prefix + name, np.array(value)
        elif hasattr(value, "dtype") and value.dtype.kind in "iuf":
            yield prefix + name, value


def _split_array(name: str, open_array: Callable[[], Any]) -> list[Column]:
    """Returns the vectors along the array's longer axis.

    Each read calls `open_array` again, so that the pages of a mapped file do not stay resident.
    """
    array = open_array()
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2) or not array.size:
        raise OwcError(
            f"The samples must be real numbers in 1 or 2 dimensions, got {array.dtype.name} of shape {array.shape}."
        )
    if array.ndim == 1:
        return [Column(name or "column 1", len(array), lambda indices: open_array()[indices])]
    is_transposed = array.shape[0] < array.shape[1]
    column_count = min(array.shape)

    def read_slice(index: int, indices: slice) -> Any:
        return open_array()[(index, indices) if is_transposed else (indices, index)]

    names = [name if name and column_count == 1 else f"{name or 'column'} {index + 1}" for index in range(column_count)]
    return [Column(each, max(array.shape), partial(read_slice, index)) for index, each in enumerate(names)]


def _select_capture(source: str, columns: list[Column], stated_rate: float | None, options: CaptureOptions) -> Capture:
    if not columns:
        raise OwcError(f"{source} has no real array of at least {HEAD_SAMPLES} samples.")
    heads = [np.asarray(column.read_slice(slice(HEAD_SAMPLES)), np.float64) for column in columns]
    signal_index, time_index = select_columns([column.name for column in columns], heads, options.column, source)
    if time_index is None or stated_rate or options.sample_rate:
        return Capture(source, columns[signal_index], stated_rate)
    time_column = columns[time_index]
    times = [
        np.array(time_column.read_slice(slice(first, first + CHUNK_SAMPLES, TIME_STRIDE)), np.float64)
        for first in range(0, time_column.length, CHUNK_SAMPLES)
    ]
    return Capture(source, columns[signal_index], fit_sample_rate(np.concatenate(times), time_column.name, source))
