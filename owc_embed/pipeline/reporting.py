"""The terminal output of `export`, `verify` and `bench`."""

import os
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from owc_embed.pipeline.cpu_notes import format_cost_notes, format_verification_notes
from owc_embed.pipeline.protocols import Component
from owc_embed.pipeline.results import CpuCost, ExportResult
from owc_embed.report.check_table import Check, format_checks, format_table
from owc_embed.report.terminal import create_console

type _Result = ExportResult[Any, Any]
_LINE_WIDTH = 80


def attach_report(component: Component[Any, Any], result: _Result) -> _Result:
    """Adds the component's report, with the checks that the pipeline runs for every component."""
    report = component.format_report(result)
    if result.host and (macro_count := result.host.macro_count):
        macro_check = Check(name="header macros", reference="recorded values", rows=macro_count, error=0, limit=0)
        report = replace(report, checks=[*report.checks, macro_check])
    if result.tuned_for:
        report = replace(report, title=f"{report.title}, tuned for {result.tuned_for}")
    return replace(result, report=report)


def create_bit_exact_checks(result: _Result, row_name: str) -> list[Check]:
    """Returns one check for the host and one per CPU, whose `row_name` (plural) equal the integer model's."""
    assert result.host
    outcomes = {"host": result.host.outcome} | {name: cpu.outcome for name, cpu in result.cpus.items()}
    return [
        Check(name=f"{name} {row_name}", reference="integer model", rows=outcome.row_count, error=0, limit=0)
        for name, outcome in outcomes.items()
    ]


def print_export(result: _Result) -> None:
    _print_sections(_format_title(result), _format_checks(result), _format_costs(result), _format_files(result))


def print_verification(results: Sequence[_Result]) -> None:
    sections = [section for result in results for section in (_format_title(result), _format_checks(result))]
    host_only_cpus = ", ".join(dict.fromkeys(name for result in results for name in result.host_only_cpus))
    _print_sections(
        *sections, [f"Verified, but for {host_only_cpus} on the host only." if host_only_cpus else "Verified."]
    )


def print_bench(results: Sequence[_Result]) -> None:
    formatters = (_format_title, _format_costs, lambda result: _wrap_lines(format_verification_notes(result)))
    _print_sections(*(format_section(result) for result in results for format_section in formatters))


def _print_sections(*sections: Iterable[str]) -> None:
    texts = ("\n".join(section) for section in sections)
    create_console().print("\n\n".join(filter(None, texts)), soft_wrap=True)


def _wrap_lines(lines: Iterable[str]) -> list[str]:
    """The width is fixed, so that piped output equals a terminal's. Commands to copy are not wrapped."""
    wrapper = textwrap.TextWrapper(_LINE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [part for line in lines for part in wrapper.wrap(line)]


def _format_title(result: _Result) -> list[str]:
    return _wrap_lines([f"{result.name}: {result.report.title}."])


def _format_checks(result: _Result) -> list[str]:
    notes = (*result.report.notes, *format_verification_notes(result))
    return [*format_checks(result.report.checks, result.from_disk), *_wrap_lines(notes)]


def _format_costs(result: _Result) -> Iterator[str]:
    for index, unit in enumerate(sorted({cpu.cost.unit for cpu in result.cpus.values()})):
        if index:
            yield ""
        rows = [["CPU", f"Mean {unit}", "Worst seen", "Flash", "RAM", "Stack"]]
        for name, cpu in result.cpus.items():
            if cpu.cost.unit == unit:
                rows.append(_format_cost_row(name, cpu.cost))
                if cpu.cost.integer_call:
                    rows.append(_format_cost_row("  integer call", cpu.cost.integer_call))
        yield from format_table(rows, "<>>>>>")
    yield from _wrap_lines(format_cost_notes(result))
    if result.cpus or not result.host_only_cpus:  # Verilog has cost notes and no CPU
        yield from _wrap_lines(result.report.cost_notes)
    if host := result.host:
        if latency := host.latency:
            if latency.block_symbols:
                yield (
                    f"Host latency of {latency.block_symbols} symbols at -O2: {latency.median_us:,.0f} µs median, "
                    f"{latency.p99_us:,.0f} p99, {latency.worst_us:,.0f} worst."
                )
            else:
                yield f"Host latency at -O2: {latency.median_us:.3g} µs per call."
        compilers = [f"{host.compiler} (host)", *(f"{cpu.compiler} ({name})" for name, cpu in result.cpus.items())]
        yield from _wrap_lines([f"Compilers: {', '.join(compilers)}."])


def _format_cost_row(name: str, cost: CpuCost) -> list[str]:
    return [name, *(f"{value:,}" for value in (cost.mean_count, cost.worst_count, cost.flash, cost.ram, cost.stack))]


def _format_files(result: _Result) -> Iterator[str]:
    if not (written := result.written):
        return
    directory = os.path.commonpath(Path(file).parent for file in written.files) or os.curdir
    files = ", ".join(str(Path(file).relative_to(directory)) for file in written.files)
    yield from _wrap_lines([f"Wrote to {directory}: {files}"])
    if written.kept:
        yield f"Kept your {', '.join(written.kept)}."
    if written.cmake:
        yield f"In CMake, include {written.cmake} and link owc::{result.name}."
    if written.firmware:
        source = shlex.quote(written.firmware)
        build = shlex.quote(str(Path(written.firmware, "build")))
        yield f"To run it in QEMU: cmake -S {source} -B {build} -DOWC_QEMU=ON && cmake --build {build} --target qemu"
