"""The statements of what was and was not verified and measured on each CPU."""

from collections.abc import Iterator
from typing import Any

from owc_embed.pipeline.fit import compute_required_ram
from owc_embed.pipeline.results import CpuResult, ExportResult


def format_verification_notes(result: ExportResult[Any, Any]) -> Iterator[str]:
    for name in result.host_only_cpus:
        yield f"{name} gets portable C, which was verified on the host only. Nothing was built or measured for it."
    for name, cpu_result in result.cpus.items():
        if substitute := cpu_result.substitute:
            yield f"No emulator has {name}, so its build ran on {substitute}, which has every instruction in it."
    yield from result.shortages


def format_cost_notes(result: ExportResult[Any, Any]) -> Iterator[str]:
    if not result.cpus:
        return
    cpus = [cpu_result.cpu for cpu_result in result.cpus.values()]
    if any(cpu.cycle_model for cpu in cpus):
        exceptions = ", ".join(cpu.name for cpu in cpus if cpu.flash_model)
        yield (
            f"Cycles are estimated, with no wait states{f' except on {exceptions}' if exceptions else ''}. "
            "Sizes are in bytes."
        )
    else:
        yield "Sizes are in bytes."
    if names := [cpu.name for cpu in cpus if not cpu.cycle_model]:
        yield f"Counts for {', '.join(names)} are instructions, not cycles: there is no cycle model."
    for cpu_result in result.cpus.values():
        yield from _format_part_note(cpu_result, result.metadata.io_buffer_bytes)


def _format_part_note(result: CpuResult[Any], buffer_bytes: int) -> Iterator[str]:
    if not (part := result.cpu.part):
        return
    cost = result.cost
    sentences = [
        f"{result.cpu.name} is the {part.variant}: {part.core}, {part.clock_mhz:g} MHz, "
        f"{part.flash // 1024:,} KiB of flash, {part.ram // 1024:,} KiB of RAM."
    ]
    if part.flash_model:
        sentences.append(f"The mean includes {cost.mean_stall_cycles:,} cycles of flash stalls (uncalibrated model).")
    if cost.clock_mhz:
        sentences.append(f"At {cost.clock_mhz:g} MHz the mean is {cost.mean_cycles / cost.clock_mhz:,.1f} µs.")
    float_ram = compute_required_ram(cost, buffer_bytes)
    if cost.integer_call and compute_required_ram(cost, 0) <= part.ram < float_ram:
        sentences.append(
            f"Only the integer call fits: the float call and the self-test need {float_ram:,} bytes of RAM."
        )
    yield " ".join(sentences)
