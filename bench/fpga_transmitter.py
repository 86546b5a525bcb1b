"""The Verilog transmitter, routed for an ECP5: `python -m bench.fpga_transmitter`."""

import tempfile
from pathlib import Path
from typing import Any

import owc_embed
from bench.report import format_lower_bound, format_upper_bound, print_header, print_row
from owc_embed.toolchain.synthesis import count_mapped_cells

RESOURCE_TARGETS = {"luts": 5500, "multipliers": 24, "block_rams": 15}
TARGET_MHZ = 152
TARGET_RATE = 304
_RECORDED_BASELINE = ["dblclockfft, inverse FFT only, recorded", "5,505", "24", "15", "152", "152", ""]
_REFERENCE_LINK = {"fft": 1024, "qam": 16}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        table = owc_embed.simulate("dc-bias", rows=1000, fft=1024, qam=16, symbols=1, jobs=1)
        owc_embed.train(table, task="dc-bias", out=directory / "bias.owc", report=False)
        links: dict[str, dict[str, Any]] = {
            "N=1024, 16-QAM": _REFERENCE_LINK,
            "N=64, 4-QAM": {"fft": 64, "qam": 4},
            "N=4096, 1024-QAM": {"fft": 4096, "qam": 1024},
            "N=1024, 16-QAM, learned bias": _REFERENCE_LINK | {"bias": str(directory / "bias.owc")},
        }
        print_header("ECP5", ["Design", "LUTs", "Multipliers", "Block RAMs", "MHz", "Msamples/s", "Latency, clocks"])
        print_row(_RECORDED_BASELINE)
        for index, (title, link) in enumerate(links.items()):
            owc_embed.export(link, directory, f"tx{index}", "verilog")
            (result,) = owc_embed.bench(directory, name=f"tx{index}")
            fpga = result["fpga"]
            has_targets = link is _REFERENCE_LINK
            sizes = [
                format_upper_bound(fpga[key], maximum if has_targets else None)
                for key, maximum in RESOURCE_TARGETS.items()
            ]
            speeds = zip((fpga["mhz"], 2 * fpga["mhz"]), (TARGET_MHZ, TARGET_RATE), strict=True)
            rates = [format_lower_bound(value, minimum) if has_targets else f"{value:.1f}" for value, minimum in speeds]
            print_row([title, *sizes, *rates, f"{result['latency']:,}"])
        for family in ("xilinx", "ice40"):
            print(f"\n{family}: {count_mapped_cells('tx0', (directory / 'tx0.v').read_text(), family)}")


if __name__ == "__main__":
    main()
