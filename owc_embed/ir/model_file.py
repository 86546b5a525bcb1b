"""The .owc model file: a zip of model.json and plain .npy arrays. Loading it runs no code and validates every field."""

import io
import json
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue, ValidationError

from owc_embed.common.errors import OwcError
from owc_embed.common.record import Record
from owc_embed.ir import stored_forest, stored_graph
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import Signature
from owc_embed.ir.stored import read_array, require, serialize_array, serialize_signature

FORMAT_VERSION = 2
SUFFIX = ".owc"
MAX_UNPACKED_BYTES = 1 << 30
MAX_SAMPLE_ROWS = 2000

_FORMAT = "owc-embed model"
_MANIFEST = "model.json"
_UPGRADE = "Upgrade owc-embed to open it."
# What zipfile, json and NumPy's header parser raise on a corrupt file.
_CORRUPTION_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class ExternalModel(Protocol):
    """A model that a higher layer defines, such as an allocator. That layer supplies its ModelCodec."""

    kind: ClassVar[str]  # stored in the file

    @property
    def weight_count(self) -> int: ...


@dataclass(frozen=True)
class SavedModel:
    model: Forest | Graph | ExternalModel
    rows: NDArray[np.float32]  # a sample of the training rows, for verifying, timing and quantising exports
    metadata: dict[str, Any]  # JSON values that record how it was trained; never needed to predict

    @property
    def kind(self) -> str:
        if isinstance(self.model, Forest):
            return "forest"
        return "graph" if isinstance(self.model, Graph) else self.model.kind


@dataclass(frozen=True)
class ModelCodec[Model]:
    """Converts one kind of model to and from manifest fields and arrays."""

    serialize: Callable[[Model], tuple[Mapping[str, object], Mapping[str, NDArray]]]
    deserialize: Callable[[bytes, zipfile.ZipFile], Model]  # from the manifest's text and the archive
    count_inputs: Callable[[Model], int]


type CodecFinder = Callable[[str], ModelCodec[Any] | None]  # by kind; None if the kind is unknown


class _Header(Record):
    kind: str
    about: dict[str, JsonValue]


def _count_signature_inputs(model: Forest | Graph) -> int:
    return len(model.signature.inputs)


_CODECS: dict[str, ModelCodec[Any]] = {
    "forest": ModelCodec(stored_forest.serialize_forest, stored_forest.deserialize_forest, _count_signature_inputs),
    "graph": ModelCodec(stored_graph.serialize_graph, stored_graph.deserialize_graph, _count_signature_inputs),
}


def serialize_model(saved: SavedModel, find_codec: CodecFinder | None = None) -> bytes:
    """`find_codec` is needed for an ExternalModel."""
    model = saved.model
    fields, arrays = _get_codec(saved.kind, find_codec, "The model").serialize(model)
    signature = model.signature if isinstance(model, Forest | Graph) else None
    manifest = {
        "format": _FORMAT,
        "version": _get_required_version(signature),
        "kind": saved.kind,
        **(serialize_signature(signature) if signature else {}),
        **fields,
        "about": saved.metadata,
    }
    members = {_MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}
    for name, array in {**arrays, "rows": saved.rows.astype("<f4")}.items():
        members[f"{name}.npy"] = serialize_array(array)
    if sum(map(len, members.values())) > MAX_UNPACKED_BYTES:
        raise OwcError(f"The model is over the {MAX_UNPACKED_BYTES >> 20} MiB that a model file holds.")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            # A fixed date and system, and no compression, whose bytes would depend on the zlib build.
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data)
    return packed.getvalue()


def is_model_file(path: Path) -> bool:
    """Also true for a corrupt or missing .owc file, so that `load_model` reports the problem."""
    if path.suffix.lower() == SUFFIX:
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return {_MANIFEST, "rows.npy"} <= set(archive.namelist())
    except _CORRUPTION_ERRORS:
        return False


def load_model(path: Path, find_codec: CodecFinder | None = None) -> SavedModel:
    """Without `find_codec`, the file must hold a forest or a graph."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise OwcError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise OwcError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit for a model file.")
            manifest = archive.read(_MANIFEST)
            header = _parse_header(manifest, path)
            codec = _get_codec(header.kind, find_codec, f"The model in {path}")
            model = codec.deserialize(manifest, archive)
            rows = read_array(archive, "rows", 2, "<f4")
        require(rows.shape[1] == codec.count_inputs(model), "the sample rows do not match the inputs")
        return SavedModel(model, rows, header.about)
    except _CORRUPTION_ERRORS as error:
        raise OwcError(f"{path} is corrupt, or is not an owc-embed model file: {_describe_error(error)}.") from error


def _get_codec(kind: str, find_codec: CodecFinder | None, subject: str) -> ModelCodec[Any]:
    if kind in _CODECS:
        return _CODECS[kind]
    if find_codec is None:
        raise OwcError(f"{subject} is of kind {kind!r}, but a forest or a graph is needed here.")
    if (codec := find_codec(kind)) is None:
        raise OwcError(f"{subject} is of kind {kind!r}, unknown to this release. {_UPGRADE}")
    return codec


def _get_required_version(signature: Signature | None) -> int:
    """Version 2 adds missing-value codes, which a reader of version 1 would ignore and so treat as data."""
    if signature is None:
        return 1
    return 2 if signature.missing_words or any(column.missing_codes for column in signature.inputs) else 1


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{_MANIFEST}, {'.'.join(map(str, first['loc']))}: {first['msg']}"
    return str(error).strip('"') or "it is truncated"


def _parse_header(manifest: bytes, path: Path) -> _Header:
    """Checks the format and version first, because a later version may have other fields."""
    fields = json.loads(manifest)
    require(isinstance(fields, dict) and fields.get("format") == _FORMAT, f"its {_MANIFEST} is of another format")
    version = fields.get("version")
    require(isinstance(version, int) and version >= 1, "it states no format version")
    if version > FORMAT_VERSION:
        raise OwcError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. {_UPGRADE}")
    return _Header.model_validate(fields)
