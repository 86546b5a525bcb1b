"""Simulates and optionally routes a Verilog artifact."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from owc_embed.common.errors import VerificationError
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import VerilogMetadata
from owc_embed.pipeline.results import ExportResult, FpgaUsage, Report, SimulationResult
from owc_embed.report.check_table import Check
from owc_embed.report.terminal import format_count
from owc_embed.toolchain.synthesis import place_and_route
from owc_embed.toolchain.verilator import simulate_testbench


def verify_verilog(artifact: Artifact[VerilogMetadata], routes: bool = False) -> ExportResult[VerilogMetadata, Any]:
    """Raises VerificationError unless the testbench passes. With `routes`, also measures the design on an FPGA."""
    metadata = artifact.metadata
    if metadata.beats < 1:
        raise artifact.create_corruption_error()
    run = simulate_testbench(artifact.name, artifact.sources)
    if metadata.gapless and run.clocks != metadata.beats:
        raise VerificationError(f"{artifact.name}.v stalls for {run.clocks - metadata.beats:,} clocks at full rate.")
    simulation = SimulationResult(**asdict(run), clocks_a_beat=(run.clocks - 1) / max(metadata.beats - 1, 1))
    if routes:
        usage = FpgaUsage(**asdict(place_and_route(artifact.name, artifact.sources[f"{artifact.name}.v"])))
        simulation = simulation.model_copy(update={"fpga": usage})
    report = _format_report(metadata, simulation)
    return ExportResult(
        artifact.name, artifact.kind, metadata, artifact.from_disk, simulation=simulation, report=report
    )


def _format_report(metadata: VerilogMetadata, simulation: SimulationResult) -> Report:
    row_count = metadata.beats * metadata.units_a_beat
    checks = [
        Check(name="lint", reference="Verilator", error=0, limit=0),
        Check(name=f"simulated {metadata.unit}s", reference="integer model", rows=row_count, error=0, limit=0),
        *metadata.checks,
    ]
    notes = [
        f"Test vectors: {metadata.checked}.",
        f"{simulation.simulator} ran them at full rate, with random stalls and after a reset.",
        *metadata.notes,
    ]
    return Report(f"{metadata.summary}, as Verilog", checks, notes, list(_format_costs(metadata, simulation)))


def _format_costs(metadata: VerilogMetadata, simulation: SimulationResult) -> Iterator[str]:
    interval = simulation.clocks_a_beat
    period = "per clock" if interval == 1 else f"every {interval:.4g} clocks"
    throughput = format_count(metadata.units_a_beat, metadata.unit)
    yield f"Throughput: {throughput} {period}. Latency: {format_count(simulation.latency, 'clock')}."
    if fpga := simulation.fpga:
        resources = (
            format_count(fpga.luts, "LUT"),
            format_count(fpga.flip_flops, "flip-flop"),
            format_count(fpga.multipliers, "multiplier"),
            format_count(fpga.block_rams, "block RAM"),
        )
        yield f"Routed for an {fpga.device}: {', '.join(resources)}."
        yield (
            f"nextpnr estimates {fpga.mhz:.0f} MHz: {fpga.mhz * metadata.units_a_beat / interval:.4g} million "
            f"{metadata.unit}s per second, latency {1000 * simulation.latency / fpga.mhz:,.0f} ns."
        )
