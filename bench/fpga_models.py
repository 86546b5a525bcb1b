"""Forests and MLPs as Verilog, routed for an ECP5: `python -m bench.fpga_models [DESIGN ...]`."""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import owc_embed
from bench.data import find_data_file
from bench.report import format_lower_bound, format_upper_bound, print_header, print_row
from owc_embed.toolchain.synthesis import count_mapped_cells

TARGET_LUTS = 8000
TARGET_MHZ = 150
TARGET_LATENCY = 10
INPUT_BITS = 12
DESIGNS: dict[str, dict[str, Any]] = {
    "pipeline": {"input_bits": INPUT_BITS},
    "engine": {"input_bits": INPUT_BITS, "optimize": "size"},
    "parallel": {"quantize": "int8"},
    "folded": {"quantize": "int8", "multipliers": 8},
}


def load_readings() -> tuple[pd.DataFrame, pd.Series]:
    """Returns seven weather readings and the hour, each scaled to INPUT_BITS-bit codes, and log10 Cn²."""
    table = pd.read_csv(find_data_file("maritime/usna_cn2_sm.csv")).dropna()
    time = pd.to_datetime(table.pop("time"))
    target = np.log10(table.pop("Cn2_3m"))
    table["hour"] = time.dt.hour + time.dt.minute / 60
    return ((table - table.min()) / (table.max() - table.min()) * (2**INPUT_BITS - 1)).round(), target


def fit_model(is_network: bool, codes: pd.DataFrame, target: pd.Series) -> Any:
    if not is_network:
        return GradientBoostingRegressor(n_estimators=50, max_depth=4, random_state=0).fit(codes, target)
    network = MLPRegressor(hidden_layer_sizes=(16, 8), max_iter=40, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # ConvergenceWarning
        return make_pipeline(StandardScaler(), network).fit(codes, target - target.mean())


def main() -> None:
    codes, target = load_readings()
    columns = ["Design", "LUTs", "Flip-flops", "Multipliers", "Block RAMs", "MHz", "Clocks per row", "Latency, clocks"]
    print_header("ECP5", columns)
    sources = {}
    for name in sys.argv[1:] or DESIGNS:
        with tempfile.TemporaryDirectory() as directory:
            model = fit_model("quantize" in DESIGNS[name], codes, target)
            owc_embed.export(model, directory, name, "verilog", rows=codes[::10], **DESIGNS[name])
            (result,) = owc_embed.bench(directory)
            sources[name] = Path(directory, f"{name}.v").read_text()
        fpga = result["fpga"]
        has_targets = name == "pipeline"
        print_row(
            [
                f"{name}: {result['summary']}",
                format_upper_bound(fpga["luts"], TARGET_LUTS if has_targets else None),
                *(f"{fpga[key]:,}" for key in ("flip_flops", "multipliers", "block_rams")),
                format_lower_bound(fpga["mhz"], TARGET_MHZ) if has_targets else f"{fpga['mhz']:.1f}",
                format_upper_bound(result["clocks_a_beat"], 1 if has_targets else None),
                format_upper_bound(result["latency"], TARGET_LATENCY if has_targets else None),
            ]
        )
    for name, source in sources.items():
        for family in ("xilinx", "ice40"):
            print(f"\n{name}, {family}: {count_mapped_cells(name, source, family)}", flush=True)


if __name__ == "__main__":
    main()
