"""Writes DAC codes as a NumPy, CSV, WAV or SigMF file that names owc-embed as its generator."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.files import WAVEFORM_GENERATOR, ContentWriter, FileFormat, check_destination, stream_files
from owc_embed.waveforms import sigmf

_SUFFIXES = (".npy", ".csv", ".wav", *sigmf.SUFFIXES)
_CSV_HEADER = b"dac_code\n"
_NPY_HEADER_BYTES = 128
_MAX_WAV_SAMPLES = 2**31 - 64

Chunks = Iterable[NDArray[np.uint16]]


@dataclass(frozen=True)
class WaveformWriter:
    path: Path
    dac_bits: int
    sample_rate: float | None
    force: bool

    def list_paths(self) -> list[Path]:
        if self._suffix in (sigmf.META_SUFFIX, sigmf.DATA_SUFFIX):
            return [self.path.with_suffix(suffix) for suffix in (sigmf.META_SUFFIX, sigmf.DATA_SUFFIX)]
        return [self.path]

    def check_destinations(self) -> None:
        if self._suffix not in _SUFFIXES:
            raise OwcError(f"{format_option('out')} must end in one of {', '.join(_SUFFIXES)}, got {self.path}.")
        rate = self.sample_rate
        if self._suffix == ".wav" and not (rate and rate == int(rate) and rate < 2**31):
            raise OwcError(f"A WAV file requires a channel.sample_rate that is an integer below 2^31, got {rate}.")
        for path in self.list_paths():
            is_own_data = path.suffix == sigmf.DATA_SUFFIX and sigmf.is_own_data_file(path)
            expected = _CSV_HEADER if self._suffix == ".csv" else FileFormat.WAVEFORM
            check_destination(path, expected, self.force or is_own_data)

    def write_codes(self, chunks: Chunks) -> None:
        """NumPy and CSV files hold the codes. WAV and SigMF files hold int16, whose range is the DAC's."""
        writers: dict[Path, ContentWriter]
        match self._suffix:
            case ".npy":
                writers = {self.path: partial(_write_npy, chunks)}
            case ".csv":
                writers = {self.path: partial(_write_csv, chunks, self.dac_bits)}
            case ".wav":
                writers = {self.path: partial(_write_wav, self._convert_to_pcm(chunks), int(self.sample_rate or 0))}
            case _:
                writers = sigmf.create_writers(self.path, self._convert_to_pcm(chunks), self.sample_rate)
        self.check_destinations()
        stream_files(writers)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    def _convert_to_pcm(self, chunks: Chunks) -> Iterator[bytes]:
        return (((chunk << 16 - self.dac_bits) ^ 0x8000).astype("<u2").tobytes() for chunk in chunks)


def _write_npy(chunks: Chunks, file: IO[bytes]) -> None:
    """The header is a Python literal, so it can end in a comment."""
    file.seek(_NPY_HEADER_BYTES)
    sample_count = sum(file.write(chunk.astype("<u2").tobytes()) for chunk in chunks) // 2
    magic = np.lib.format.magic(1, 0)
    header = f"{{'descr': '<u2', 'fortran_order': False, 'shape': ({sample_count},), }}  # {WAVEFORM_GENERATOR}"
    header_length = _NPY_HEADER_BYTES - len(magic) - 2
    file.seek(0)
    file.write(magic + struct.pack("<H", header_length) + header.ljust(header_length - 1).encode() + b"\n")


def _write_csv(chunks: Chunks, dac_bits: int, file: IO[bytes]) -> None:
    lines = np.array([b"%d\n" % code for code in range(1 << dac_bits)])  # padded with NUL to one width
    file.write(_CSV_HEADER)
    file.writelines(lines[chunk].tobytes().replace(b"\0", b"") for chunk in chunks)


def _write_wav(pcm_chunks: Iterable[bytes], sample_rate: int, file: IO[bytes]) -> None:
    file.write(_pack_wav_header(0, sample_rate))
    byte_count = 0
    for pcm in pcm_chunks:
        byte_count += file.write(pcm)
        if byte_count // 2 > _MAX_WAV_SAMPLES:
            raise OwcError(f"The waveform exceeds a WAV file's {_MAX_WAV_SAMPLES:,} samples. Use .npy or SigMF.")
    file.seek(0)
    file.write(_pack_wav_header(byte_count, sample_rate))


def _pack_wav_header(byte_count: int, sample_rate: int) -> bytes:
    software = WAVEFORM_GENERATOR.encode() + b"\0\0"  # an even length
    info = b"INFO" + struct.pack("<4sI", b"ISFT", len(software)) + software
    header = b"WAVE" + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
    header += struct.pack("<4sI", b"LIST", len(info)) + info + struct.pack("<4sI", b"data", byte_count)
    return struct.pack("<4sI", b"RIFF", len(header) + byte_count) + header
