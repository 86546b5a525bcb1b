"""A generated export, and its form on disk: the sources, and NAME.check.npz with the manifest and test vectors."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.files import FileFormat, check_destination, check_destinations, read_file, write_files
from owc_embed.common.record import Record
from owc_embed.pipeline.metadata import VerilogMetadata

CHECK_SUFFIX = ".check.npz"
FORMAT_VERSION = 1
VERILOG = "verilog"  # the kind of every Verilog artifact; a C artifact has its component's kind
ARDUINO_SOURCES = "src"
_C_SUFFIXES = (".h", ".c")
_VERILOG_SUFFIXES = (".v", "_tb.v", "_in.hex", "_out.hex")
_COMPRESSION_SAMPLE_COUNT = 16
_COMPRESSION_SAMPLE_BYTES = 1 << 15  # the window of Deflate
_MAX_COMPRESSION_RATIO = 0.8  # compressed size / original size
# What NumPy, zipfile, json and pydantic raise on a corrupt file.
_CORRUPTION_ERRORS = (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Artifact[Metadata: Record]:
    name: str
    kind: str
    cpu: str  # that the C is tuned for; empty for other targets
    sources: dict[str, str]
    metadata: Metadata
    vectors: dict[str, NDArray]
    from_disk: bool = False  # the sources may have been edited
    binary_files: Mapping[str, bytes] = field(default_factory=dict)  # of a TFLite or ONNX export

    def create_corruption_error(self) -> OwcError:
        return _create_corruption_error(get_check_file_name(self.name, self.kind))


class _Manifest(Record):
    version: int
    kind: str
    cpu: str
    about: dict[str, JsonValue]  # the metadata, whose type depends on `kind`


def get_check_file_name(name: str, kind: str) -> str:
    """Verilog has its own, so that it can share a directory and a name with C."""
    return f"{name}.v{CHECK_SUFFIX}" if kind == VERILOG else f"{name}{CHECK_SUFFIX}"


def check_export_destination(directory: Path, name: str, is_verilog: bool = False, force: bool = False) -> None:
    """Raises OwcError unless the sources and the check file can be written."""
    if directory.exists() and not directory.is_dir():
        raise OwcError(f"Cannot export to {directory}: it is a file, not a directory.")
    check_destinations((directory / file for file in _list_source_files(name, is_verilog)), FileFormat.SOURCE, force)
    check_file = get_check_file_name(name, VERILOG if is_verilog else "c")
    check_destination(directory / check_file, FileFormat.CHECK_VECTORS, force)


def list_c_exports(directory: Path) -> list[str]:
    return [stem for stem in _list_check_file_stems(directory) if not stem.endswith(".v")]


def is_arduino_library(directory: Path) -> bool:
    """Whether `directory` is an Arduino library that holds an export."""
    return (directory / "library.properties").is_file() and any((directory / ARDUINO_SOURCES).glob("*.owc.cmake"))


def save_artifact(
    artifact: Artifact[Any], directory: Path, other_files: Mapping[Path, str] | None = None, force: bool = False
) -> list[Path]:
    """Writes the sources, the check file and `other_files` atomically, and returns their paths."""
    manifest = _Manifest(
        version=FORMAT_VERSION, kind=artifact.kind, cpu=artifact.cpu, about=artifact.metadata.to_dict()
    )
    manifest_array = np.array(json.dumps(manifest.to_dict()))
    archive = _pack_arrays({"manifest": manifest_array, **artifact.vectors})
    contents = {directory / file: text.encode() for file, text in artifact.sources.items()}
    contents[directory / get_check_file_name(artifact.name, artifact.kind)] = archive
    contents |= {path: text.encode() for path, text in (other_files or {}).items()}
    write_files(contents, force)
    return list(contents)


def _pack_arrays(arrays: Mapping[str, NDArray]) -> bytes:
    """Returns an .npz archive that compresses only the arrays that repay it. Deflate is slowest on random floats."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for key, array in arrays.items():
            stream = io.BytesIO()
            np.save(stream, array, allow_pickle=False)
            data = stream.getvalue()
            method = zipfile.ZIP_DEFLATED if _is_compressible(data) else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(f"{key}.npy"), data, method)
    return content.getvalue()


def _is_compressible(data: bytes) -> bool:
    """Compresses up to `_COMPRESSION_SAMPLE_COUNT` evenly spaced blocks of `data`."""
    step = max(len(data) // _COMPRESSION_SAMPLE_COUNT, _COMPRESSION_SAMPLE_BYTES)
    sample = b"".join(data[start : start + _COMPRESSION_SAMPLE_BYTES] for start in range(0, len(data), step))
    return len(zlib.compress(sample)) <= _MAX_COMPRESSION_RATIO * len(sample)


def load_artifacts(
    directory: Path, name: str | None, find_metadata_type: Callable[[str], type[Record] | None]
) -> list[Artifact[Any]]:
    """Loads every export in `directory`, or those called `name`, with the sources as they are now.

    `find_metadata_type` maps a component's kind to the type of its metadata, or to None if the kind is unknown.
    """
    if not directory.is_dir():
        raise OwcError(f"{directory} is not a directory. Pass the output directory of `owc-embed export`.")
    directories = [directory, directory / ARDUINO_SOURCES] if is_arduino_library(directory) else [directory]
    locations = [(parent, stem) for parent in directories for stem in _list_check_file_stems(parent)]
    names = list(dict.fromkeys(stem.removesuffix(".v") for _, stem in locations))
    if not names:
        raise OwcError(f"{directory} holds no export: it has no NAME{CHECK_SUFFIX}. Run `owc-embed export` first.")
    if name is not None and name not in names:
        raise OwcError(f"{directory} holds no export named {name!r}, only {', '.join(names)}.")
    return [
        _load_artifact(parent, stem, find_metadata_type)
        for parent, stem in locations
        if name in (None, stem.removesuffix(".v"))
    ]


def _load_artifact(
    directory: Path, stem: str, find_metadata_type: Callable[[str], type[Record] | None]
) -> Artifact[Any]:
    path = directory / f"{stem}{CHECK_SUFFIX}"
    name = stem.removesuffix(".v")
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise OwcError(f"{path} is not named after an export. Remove it, or select one with {format_option('name')}.")
    sources = {
        file: read_file(directory / file).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        for file in _list_source_files(name, is_verilog=stem != name)
    }
    try:
        with np.load(io.BytesIO(read_file(path)), allow_pickle=False) as archive:
            vectors = dict(archive)
        fields = json.loads(str(vectors.pop("manifest")))
        if fields["version"] > FORMAT_VERSION:
            raise OwcError(f"{path} comes from a later release. Upgrade owc-embed.")
        manifest = _Manifest.model_validate(fields)
        if get_check_file_name(name, manifest.kind) != path.name:
            raise _create_corruption_error(path)
        metadata_type = VerilogMetadata if manifest.kind == VERILOG else find_metadata_type(manifest.kind)
        if metadata_type is None:
            raise OwcError(f"{name} is an export of kind {manifest.kind!r}, unknown to this release.")
        metadata = metadata_type.model_validate(manifest.about)
    except _CORRUPTION_ERRORS as error:
        raise _create_corruption_error(path) from error
    return Artifact(name, manifest.kind, manifest.cpu, sources, metadata, vectors, from_disk=True)


def _list_source_files(name: str, is_verilog: bool) -> list[str]:
    return [name + suffix for suffix in (_VERILOG_SUFFIXES if is_verilog else _C_SUFFIXES)]


def _list_check_file_stems(directory: Path) -> list[str]:
    return sorted(path.name.removesuffix(CHECK_SUFFIX) for path in directory.glob(f"*{CHECK_SUFFIX}"))


def _create_corruption_error(file: Path | str) -> OwcError:
    return OwcError(f"{file} is corrupt. Export it again.")
