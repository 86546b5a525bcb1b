"""Measures the packet receiver on simulated packets."""

from bench.parts import select_parts
from bench.receiver.cycles import report_receiver_cycles, report_symbol_cycles
from bench.receiver.host import report_host_throughput
from bench.receiver.sensitivity import report_false_packets, report_sensitivity

PARTS = {
    "cycles": report_receiver_cycles,
    "symbol": report_symbol_cycles,
    "host": report_host_throughput,
    "sensitivity": report_sensitivity,
    "false-packets": report_false_packets,
}

if __name__ == "__main__":
    for part in select_parts(PARTS):
        PARTS[part]()
