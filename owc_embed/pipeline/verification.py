"""Builds, verifies and measures a C artifact on the host and on emulated CPUs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from owc_embed.cpus import CPUS, Cpu, find_cpu
from owc_embed.pipeline.fit import describe_shortages
from owc_embed.pipeline.isolation import run_isolated
from owc_embed.pipeline.macros import verify_macros
from owc_embed.pipeline.protocols import Verifier
from owc_embed.pipeline.results import CpuCost, CpuResult, ExportResult, HostResult, Verification
from owc_embed.toolchain import compilers
from owc_embed.toolchain.driver import Compiler
from owc_embed.toolchain.executor import Executor, Program
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executors import create_executor

# Emulated cycles per CPU: about one second, and about ten.
CYCLE_BUDGETS = {"quick": 100_000_000, "thorough": 1_000_000_000}
DEFAULT_CLOCK_MHZ = 100.0
# Its build gives the approximate sizes for a part that nothing is compiled for.
_SIZE_REFERENCE_CPU = CPUS["rv32imafc"]
_SIZE_CYCLE_BUDGET = 1_000_000


def parse_cpus(cpu: str | Sequence[str] | None) -> list[Cpu]:
    """Each item of `cpu` is a name, or names separated by commas. Duplicates are dropped."""
    items = [cpu] if isinstance(cpu, str) else cpu or ()
    return list(dict.fromkeys(find_cpu(name) for item in items for name in item.split(",")))


def verify_artifact[Outcome: Verification](
    verifier: Verifier[Outcome],
    cpus: Sequence[Cpu] = (),
    cycle_budget: int | None = None,
    compiler: str | None = None,
    cross_compiler: str | None = None,
    *,
    measures_latency: bool = False,
) -> ExportResult[Any, Outcome]:
    """Raises VerificationError if the C violates its contract. `cycle_budget` defaults to the quick one.

    `compiler="bundled"` is also the default of `cross_compiler`.
    """
    artifact = verifier.artifact
    if cycle_budget is None:
        cycle_budget = CYCLE_BUDGETS["quick"]
    if compiler == compilers.BUNDLED:
        cross_compiler = cross_compiler or compiler
    host_compiler = compilers.find_host_compiler(compiler)
    host_only_cpus = [cpu for cpu in cpus if not cpu.emulator]
    cpus = [cpu for cpu in cpus if cpu.emulator]
    cross_compilers = {cpu: compilers.cross_compiler(cpu, cross_compiler) for cpu in cpus}
    program = verifier.render_harness()
    if host_only_cpus:  # the host must run the code that they run, not its own vector code
        program = replace(program, host_flags=(*program.host_flags, f"-D{artifact.name.upper()}_PORTABLE"))
    with ThreadPoolExecutor() as pool:
        builds = {cpu: pool.submit(create_executor, program, cpu, cross_compilers[cpu]) for cpu in cpus}
        macro_count = verify_macros(artifact, host_compiler)  # first, since a wrong macro can break the harness's build
        host_outcome = _verify_on_host(verifier, program, host_compiler)
        host = HostResult(host_compiler.description, host_outcome, macro_count)
        executors = {cpu: build.result() for cpu, build in builds.items()}
    cpu_results = {}
    for cpu, executor in executors.items():
        outcome = verifier.verify_outputs(executor, cycle_budget, host_outcome)
        cost = verifier.measure_cost(executor, cycle_budget)
        cpu_results[cpu.name] = CpuResult(cpu, cross_compilers[cpu].description, outcome, cost)
    if measures_latency:
        host = replace(host, latency=verifier.measure_latency(HostExecutor(program, host_compiler, ["-O2"])))
    result = ExportResult(
        artifact.name, artifact.kind, artifact.metadata, artifact.from_disk, artifact.cpu, host, cpu_results
    )
    return replace(result, host_only_cpus=[cpu.name for cpu in host_only_cpus])


def add_shortages(verifier: Verifier[Any], result: ExportResult[Any, Any]) -> ExportResult[Any, Any]:
    """Compares the sizes in `result`, which came from `verifier`, with the memories of each of its parts."""
    shortages: list[str] = []
    for cpu in map(find_cpu, (*result.cpus, *result.host_only_cpus)):
        if part := cpu.part:
            cost = result.cpus[cpu.name].cost if cpu.emulator else _measure_reference_cost(verifier)
            device = f"{cpu.name} ({part.variant})"
            # The inputs and outputs of an integer call are in the work memory.
            buffer_bytes = 0 if cost.integer_call else result.metadata.io_buffer_bytes
            shortages += describe_shortages(
                result.name, cost, buffer_bytes, device, part.flash, part.ram, is_estimate=not cpu.emulator
            )
    return replace(result, shortages=shortages)


def add_clocks(result: ExportResult[Any, Any], clock_mhz: float | None) -> ExportResult[Any, Any]:
    """Adds the clock of each CPU that has a cycle model. `clock_mhz` defaults to that of a part.

    A streaming component also gets the sample rate that the CPU sustains in its slowest measured call.
    """
    sample_count = result.metadata.samples_per_call
    cpus = dict(result.cpus)
    for name, cpu_result in result.cpus.items():
        part = cpu_result.cpu.part
        if cpu_result.cpu.cycle_model and (part or sample_count):
            update = {"clock_mhz": clock_mhz or (part.clock_mhz if part else DEFAULT_CLOCK_MHZ)}
            if sample_count:
                update["samples_per_second"] = update["clock_mhz"] * 1e6 * sample_count / cpu_result.cost.worst_cycles
            cpus[name] = replace(cpu_result, cost=cpu_result.cost.model_copy(update=update))
    return replace(result, cpus=cpus)


def _measure_reference_cost(verifier: Verifier[Any]) -> CpuCost:
    cpu = _SIZE_REFERENCE_CPU
    executor = create_executor(verifier.render_harness(), cpu, compilers.cross_compiler(cpu))
    return verifier.measure_cost(executor, _SIZE_CYCLE_BUDGET)


def _verify_on_host[Outcome: Verification](
    verifier: Verifier[Outcome], program: Program, compiler: Compiler
) -> Outcome:
    def verify_outputs(executor: Executor) -> Outcome:
        return verifier.verify_outputs(executor, None, None)

    if verifier.artifact.from_disk:
        return run_isolated(f"{verifier.artifact.name}.c", program, compiler, verify_outputs)
    return verify_outputs(HostExecutor(program, compiler))
