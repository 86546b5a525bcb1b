"""SigMF recordings: a .sigmf-meta file with its .sigmf-data file, or both in a .sigmf archive."""

import hashlib
import io
import json
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.files import WAVEFORM_GENERATOR, ContentWriter, FileFormat, read_file

ARCHIVE_SUFFIX = ".sigmf"
META_SUFFIX = ".sigmf-meta"
DATA_SUFFIX = ".sigmf-data"
SUFFIXES = (ARCHIVE_SUFFIX, META_SUFFIX, DATA_SUFFIX)
_DATATYPE = re.compile(r"([rc])([fiu])(8|16|32|64)(_le|_be)?")


def open_recording(path: Path) -> tuple[Callable[[], NDArray], float | None]:
    """Returns a function that maps the samples as (samples, signals), and the rate. I and Q are separate signals."""
    if path.suffix.lower() == ARCHIVE_SUFFIX:
        with tarfile.open(path, "r:") as archive:
            members = [member for member in archive if member.name.endswith(META_SUFFIX)]
            if len(members) != 1 or not (meta_file := archive.extractfile(members[0])):
                raise ValueError(f"expected 1 recording in the archive, got {len(members)}")
            metadata = json.load(meta_file)
            data_member = archive.getmember(members[0].name.removesuffix(META_SUFFIX) + DATA_SUFFIX)
        data_path = path
        offset = data_member.offset_data
        byte_count = data_member.size
    else:
        metadata = json.loads(read_file(path.with_suffix(META_SUFFIX)))
        data_path = path.with_name(metadata["global"].get("core:dataset", path.stem + DATA_SUFFIX))
        offset = sum(capture.get("core:header_bytes", 0) for capture in metadata.get("captures", [])[:1])
        byte_count = data_path.stat().st_size - offset - metadata["global"].get("core:trailing_bytes", 0)
    fields = metadata["global"]
    if not (datatype := _DATATYPE.fullmatch(fields["core:datatype"])):
        raise ValueError(f"unknown core:datatype {fields['core:datatype']!r}")
    domain, kind, bits, byte_order = datatype.groups()
    dtype = np.dtype(f"{'>' if byte_order == '_be' else '<'}{kind}{int(bits) // 8}")
    signal_count = fields.get("core:num_channels", 1) * (2 if domain == "c" else 1)
    shape = (byte_count // (dtype.itemsize * signal_count), signal_count)
    return lambda: np.memmap(data_path, dtype, "r", offset, shape), float(fields.get("core:sample_rate", 0)) or None


def create_writers(path: Path, chunks: Iterable[bytes], sample_rate: float | None) -> dict[Path, ContentWriter]:
    """Returns the writers for `chunks` of little-endian int16. Call them in order: the metadata has the data's hash."""
    digest = hashlib.sha512()

    def write_data(file: IO[bytes]) -> None:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)

    def write_metadata(file: IO[bytes]) -> None:
        fields = {
            "core:recorder": WAVEFORM_GENERATOR,
            "core:datatype": "ri16_le",
            "core:version": "1.2.0",
            "core:sha512": digest.hexdigest(),
            **({"core:sample_rate": sample_rate} if sample_rate else {}),
        }
        metadata = {"global": fields, "captures": [{"core:sample_start": 0}], "annotations": []}
        file.write(json.dumps(metadata, indent=2).encode() + b"\n")

    def write_archive(file: IO[bytes]) -> None:
        with tempfile.TemporaryFile() as data_file, tarfile.open(fileobj=file, mode="w") as archive:
            write_data(data_file)
            write_metadata(meta_file := io.BytesIO())
            for suffix, source in ((META_SUFFIX, meta_file), (DATA_SUFFIX, data_file)):
                member = tarfile.TarInfo(f"{path.stem}/{path.stem}{suffix}")
                member.size = source.tell()
                source.seek(0)
                archive.addfile(member, source)

    if path.suffix.lower() == ARCHIVE_SUFFIX:
        return {path: write_archive}
    return {path.with_suffix(DATA_SUFFIX): write_data, path.with_suffix(META_SUFFIX): write_metadata}


def is_own_data_file(path: Path) -> bool:
    """Whether owc-embed wrote the metadata beside the data file `path`, and that has the hash of `path`."""
    meta_path = path.with_suffix(META_SUFFIX)
    if not (path.is_file() and meta_path.is_file() and FileFormat.WAVEFORM.is_format_of(meta := read_file(meta_path))):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha512").hexdigest().encode() in meta
