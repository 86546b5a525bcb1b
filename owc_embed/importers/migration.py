"""Loads pickle, joblib and skops files that refer to an estimator by its module path in an earlier release."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from owc_embed.importers.schemas.schema import LibraryRecord

_MOVED_MODULES = {"owc_embed.networks.rbf": "owc_embed.estimators.rbf"}
_SKOPS_SCHEMA = "schema.json"


def load_pickle(path: Path) -> Any:
    """Load the pickle or joblib file at `path`. This runs code from the file."""
    import joblib

    try:
        return joblib.load(path)
    except ModuleNotFoundError as error:
        if not any(f"{module}.".startswith(f"{error.name}.") for module in _MOVED_MODULES):
            raise
    return _load_with_moved_modules(path)


def _load_with_moved_modules(path: Path) -> Any:
    """`joblib.load` accepts no custom unpickler, so this uses joblib's internals. Other files do not depend on them."""
    from joblib.numpy_pickle import NumpyUnpickler
    from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

    class MigratingUnpickler(NumpyUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(_MOVED_MODULES.get(module, module), name)

    with path.open("rb") as file, _validate_fileobject_and_memmap(file, str(path)) as (decompressed_stream, _):
        return MigratingUnpickler(str(path), decompressed_stream, ensure_native_byte_order=True).load()


def migrate_skops(content: bytes) -> bytes:
    """Return the skops archive `content` with the current path of each moved module in its schema."""
    migrated_content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema_text = archive.read(_SKOPS_SCHEMA).decode()
        if not any(module in schema_text for module in _MOVED_MODULES):
            return content
        schema = json.loads(schema_text, object_hook=_migrate_skops_node)
        with zipfile.ZipFile(migrated_content, "w") as migrated_archive:
            for name in archive.namelist():
                migrated_archive.writestr(name, json.dumps(schema) if name == _SKOPS_SCHEMA else archive.read(name))
    return migrated_content.getvalue()


def _migrate_skops_node(node: LibraryRecord) -> LibraryRecord:
    module = node.get("__module__")
    return {**node, "__module__": _MOVED_MODULES.get(module, module)} if isinstance(module, str) else node
