"""Rewrites the exports in this directory from models/: `python -m generated.regenerate`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from owc_embed.api.sources import find_component
from owc_embed.backends.c.options import OptimizationGoal
from owc_embed.common.files import write_files
from owc_embed.components.model.loading import open_model
from owc_embed.components.options import ExportOptions
from owc_embed.pipeline.project import Project

DIRECTORY = Path(__file__).parent
HAND_WRITTEN = ("hybrid_link",)
_MODELS: dict[str, tuple[str, OptimizationGoal]] = {
    "loss_fast": ("path_loss.owc", "speed"),
    "loss_small": ("path_loss.owc", "size"),
    "link_state": ("link_state.owc", "speed"),
    "fso_rssi": ("fso_rssi.owc", "speed"),
    "loss_int8": ("loss_int8.tflite", "speed"),
}
_ROW_COUNT = 24


def generate_files() -> dict[Path, str]:
    """Returns what `export` writes, except for NAME.check.npz and each directory's CMakeLists.txt."""
    files: dict[Path, str] = {}
    for source, options in _iterate_sources():
        component = find_component(source).create_component()
        spec = component.load_spec(source, ExportOptions.from_options(options))
        artifact = component.generate_artifact(spec)
        directory = DIRECTORY / artifact.name
        build_files = Project(directory, artifact.name).render_files(artifact).generated
        texts = artifact.sources | component.generate_self_test(spec, artifact) | build_files
        files |= {directory / file: text for file, text in texts.items()}
    return files


def _iterate_sources() -> Iterator[tuple[object, dict[str, object]]]:
    """Yields each source with its keywords for `export`."""
    for name, (model, optimize) in _MODELS.items():
        imported = open_model(DIRECTORY / "models" / model)
        input_count = len(imported.model.signature.inputs)
        rows = np.arange(_ROW_COUNT * input_count).reshape(-1, input_count) * 7 % 23 / 22
        yield imported, {"name": name, "optimize": optimize, "rows": rows if imported.rows is None else None}
    yield DIRECTORY / "models" / "lamp.toml", {"name": "lamp"}


if __name__ == "__main__":
    write_files({path: text.encode() for path, text in generate_files().items()}, force=True)
