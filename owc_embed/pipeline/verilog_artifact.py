"""Builds a Verilog artifact from a design and its test vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.typing import NDArray

from owc_embed.backends.verilog.design import Design, generate_module_verilog, render_design_files
from owc_embed.pipeline.artifact import VERILOG, Artifact
from owc_embed.pipeline.metadata import VerilogMetadata

LATENCY_PLACEHOLDER = "@latency@"  # in a description; `insert_latency` replaces it with the simulated latency


def build_verilog_artifact(
    design: Design,
    name: str,
    description: Sequence[str],
    beats: tuple[Mapping[str, NDArray], Mapping[str, NDArray]],
    metadata: VerilogMetadata,
) -> Artifact[VerilogMetadata]:
    """`beats` has the input beats and the expected output beats, each by port."""
    sources = render_design_files(design, name, generate_module_verilog(design, name), description, *beats)
    beat_count = len(next(iter(beats[1].values())))
    return Artifact(name, VERILOG, "", sources, metadata.model_copy(update={"beats": beat_count}), {})


def insert_latency(artifact: Artifact[VerilogMetadata], clocks: int) -> Artifact[VerilogMetadata]:
    file = f"{artifact.name}.v"
    source = artifact.sources[file].replace(LATENCY_PLACEHOLDER, f"{clocks:,}", 1)
    return replace(artifact, sources=artifact.sources | {file: source})
