"""The table of checks and the notes for a transmitter's C export."""

from owc_embed.components.transmitter.metadata import TransmitterMetadata
from owc_embed.components.transmitter.verifier import SymbolComparison
from owc_embed.pipeline.reporting import create_bit_exact_checks
from owc_embed.pipeline.results import ExportResult, Report
from owc_embed.report.check_table import Check
from owc_embed.report.terminal import format_count


def format_transmitter_report(result: ExportResult[TransmitterMetadata, SymbolComparison]) -> Report:
    metadata = result.metadata
    checks = create_bit_exact_checks(result, "codes")
    checks.append(
        Check(
            name="integer model codes",
            reference="float model",
            error=metadata.max_error,
            limit=metadata.error_bound,
            is_export_only=True,
        )
    )
    notes = [
        "Rows are symbols: random, saturating, and at other settings.",
        f"Code errors are in LSB, where nothing saturates. SQNR: {metadata.sqnr_db:.1f} dB.",
    ]
    if adaptive := metadata.adaptive:
        checks.append(
            Check(
                name="fixed-point bias",
                reference="float model",
                error=adaptive.bias_error,
                limit=adaptive.bias_error_bound,
                is_export_only=True,
            )
        )
        notes += [
            f"Each block of {format_count(adaptive.block_symbols, 'symbol')} gets its own bias, "
            f"for a miss rate of {100 * adaptive.miss_rate:g}%.",
            "The bias error is an RMS, in standard deviations of the signal.",
        ]

    cost_notes = [f"Counts are for one symbol of {format_count(metadata.payload_bytes, 'byte')}."]
    bytes_per_symbol: float = metadata.payload_bytes
    if packet := metadata.packet:
        notes.append("The rows include packets with every code and QAM order.")
        cost_notes = [
            f"Counts are for one symbol of a packet: the mean with fec {packet.fec[0]}, the worst with any code.",
            f"A packet of {format_count(packet.max_bytes, 'byte')} takes {format_count(packet.max_symbols, 'symbol')}.",
        ]
        bytes_per_symbol = packet.max_bytes / packet.max_symbols
    for name, cpu in result.cpus.items():
        if cpu.cost.samples_per_second:
            sample_rate = cpu.cost.samples_per_second / 1e6
            bit_rate = sample_rate / metadata.symbol_samples * 8 * bytes_per_symbol
            cost_notes.append(
                f"At {cpu.cost.clock_mhz:g} MHz, {name} sustains {sample_rate:.3g} Msamples/s: {bit_rate:.3g} Mbit/s."
            )
    return Report(metadata.summary, checks, notes, cost_notes)
