"""The table of checks and the notes for a receiver's C export."""

from owc_embed.components.receiver.metadata import ReceiverMetadata
from owc_embed.components.receiver.verifier import PacketComparison
from owc_embed.pipeline.reporting import create_bit_exact_checks
from owc_embed.pipeline.results import ExportResult, Report
from owc_embed.report.check_table import Check
from owc_embed.report.terminal import format_count


def format_receiver_report(result: ExportResult[ReceiverMetadata, PacketComparison]) -> Report:
    metadata = result.metadata
    checks = create_bit_exact_checks(result, "packets")
    checks.append(
        Check(
            name="integer model SNR",
            reference="float model",
            error=metadata.snr_error_db,
            limit=metadata.snr_error_bound_db,
            is_export_only=True,
        )
    )
    notes = [
        "Rows are simulated packets: clean, impaired, truncated and saturating.",
        "The SNR error is a median, in dB.",
    ]
    cost_notes = [
        f"Cycles are for one symbol's {metadata.symbol_samples:,} samples. "
        f"The mean is over a packet of {format_count(metadata.packet_bytes, 'byte')}."
    ]
    bits_per_sample = 8 * metadata.packet_bytes / (metadata.packet_symbols * metadata.symbol_samples)
    for name, cpu in result.cpus.items():
        if cpu.cost.samples_per_second:
            rate = cpu.cost.samples_per_second / 1e6
            mean_rate = rate * cpu.cost.worst_count / cpu.cost.mean_count
            cost_notes.append(
                f"At {cpu.cost.clock_mhz:g} MHz, {name} sustains {rate:.3g} Msamples/s, a goodput of "
                f"{rate * bits_per_sample:.3g} Mbit/s. With an ADC buffer that spans a packet: "
                f"{mean_rate:.3g} Msamples/s and {mean_rate * bits_per_sample:.3g} Mbit/s."
            )
    return Report(metadata.summary, checks, notes, cost_notes)
