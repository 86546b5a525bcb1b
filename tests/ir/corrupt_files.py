"""Writes corrupt copies of a model file."""

import io
import json
import zipfile

import numpy as np

from owc_embed.common.errors import OwcError
from owc_embed.ir.model_file import load_model, serialize_model


def write_edited_copy(source_path, tmp_path, name, change):
    """`change` is fields of model.json, or an array's new values."""
    path = tmp_path / "edited.owc"
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(path, "w") as copy:
        for member in source.namelist():
            data = source.read(member)
            if member == name == "model.json":
                data = json.dumps(json.loads(data) | change).encode()
            elif member == name:
                stream = io.BytesIO()
                dtype = change.dtype if isinstance(change, np.ndarray) else np.load(io.BytesIO(data)).dtype
                np.save(stream, np.array(change, dtype))
                data = stream.getvalue()
            copy.writestr(member, data)
    return path


def assert_corruption_is_rejected_or_harmless(source_path, tmp_path, step):
    content = source_path.read_bytes()
    path = tmp_path / "m.owc"
    for offset in range(0, len(content), step):
        for data in (content[:offset], content[:offset] + bytes([content[offset] ^ 0xFF]) + content[offset + 1 :]):
            path.write_bytes(data)
            try:
                saved = load_model(path)
            except OwcError:
                continue
            assert serialize_model(saved) == content
