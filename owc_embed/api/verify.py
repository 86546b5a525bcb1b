"""`verify` and `bench`: verify and measure the exports in a directory, as they are on disk."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from owc_embed.api.registry import COMPONENTS
from owc_embed.common.schema import Number, Schema
from owc_embed.cpus import BENCH_CPUS, find_cpu
from owc_embed.pipeline.artifact import VERILOG, Artifact, load_artifacts
from owc_embed.pipeline.reporting import attach_report
from owc_embed.pipeline.results import ExportResult
from owc_embed.pipeline.verification import CYCLE_BUDGETS, add_clocks, add_shortages, parse_cpus, verify_artifact
from owc_embed.pipeline.verilog_verification import verify_verilog


class VerifyOptions(Schema):
    cpu: str | Sequence[str] = Field(default=(), description="a CPU's name, or a list of names")
    name: str | None = None
    compiler: str | None = None
    cross_compiler: str | None = None


class BenchOptions(VerifyOptions):
    clock: Number | None = Field(None, gt=0, le=10_000, description="a frequency in MHz, in (0, 10000]")


def verify(
    folder: str | os.PathLike[str],
    cpu: str | Sequence[str] | None = None,
    *,
    name: str | None = None,
    compiler: str | None = None,
    cross_compiler: str | None = None,
) -> list[dict[str, Any]]:
    """Verifies each export in `folder` on the host and on emulated CPUs, by default the one that it is tuned for.

    Verilog is simulated instead. Raises VerificationError for the first export that fails.
    """
    options = {"cpu": cpu, "name": name, "compiler": compiler, "cross_compiler": cross_compiler}
    return [result.to_dict() for result in run_verify(Path(folder), VerifyOptions.from_options(options))]


def bench(
    folder: str | os.PathLike[str],
    cpu: str | Sequence[str] | None = None,
    *,
    name: str | None = None,
    compiler: str | None = None,
    cross_compiler: str | None = None,
    clock: float | None = None,
) -> list[dict[str, Any]]:
    """Returns the estimated cycles, the flash, RAM and stack, and the host latency of each export in `folder`.

    A transmitter also gets the sample rate that each CPU sustains at `clock` MHz, in its slowest measured symbol.
    `clock` defaults to that of a part, or else to 100. A CPU without a cycle model gets instructions and no rate.
    Verilog is routed for an FPGA instead. An export that fails verification raises VerificationError.
    """
    options = {"cpu": cpu, "name": name, "compiler": compiler, "cross_compiler": cross_compiler, "clock": clock}
    return [result.to_dict() for result in run_bench(Path(folder), BenchOptions.from_options(options))]


def run_verify(directory: Path, options: VerifyOptions) -> list[ExportResult[Any, Any]]:
    cpus = parse_cpus(options.cpu)

    def verify_c(artifact: Artifact[Any]) -> ExportResult[Any, Any]:
        component = COMPONENTS[artifact.kind].create_component()
        verifier = component.create_verifier(artifact)
        result = verify_artifact(
            verifier,
            cpus or [find_cpu(artifact.cpu)],
            CYCLE_BUDGETS["thorough"],
            options.compiler,
            options.cross_compiler,
        )
        return attach_report(component, add_shortages(verifier, result))

    artifacts = load_exports(directory, options.name)
    return [verify_verilog(artifact) if artifact.kind == VERILOG else verify_c(artifact) for artifact in artifacts]


def run_bench(directory: Path, options: BenchOptions) -> list[ExportResult[Any, Any]]:
    cpus = parse_cpus(options.cpu)

    def measure_c(artifact: Artifact[Any]) -> ExportResult[Any, Any]:
        component = COMPONENTS[artifact.kind].create_component()
        verifier = component.create_verifier(artifact)
        result = verify_artifact(
            verifier,
            cpus or list(dict.fromkeys([*BENCH_CPUS, find_cpu(artifact.cpu)])),
            compiler=options.compiler,
            cross_compiler=options.cross_compiler,
            measures_latency=True,
        )
        return attach_report(component, add_clocks(add_shortages(verifier, result), options.clock))

    return [
        verify_verilog(artifact, routes=True) if artifact.kind == VERILOG else measure_c(artifact)
        for artifact in load_exports(directory, options.name)
    ]


def load_exports(directory: Path, name: str | None = None) -> list[Artifact[Any]]:
    return load_artifacts(
        directory, name, lambda kind: COMPONENTS[kind].create_component().metadata_type if kind in COMPONENTS else None
    )
