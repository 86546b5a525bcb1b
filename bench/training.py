"""The error of the default models, and the time to choose one: `python -m bench.training [models] [times]`."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import owc_embed
from bench.data import find_data_file
from bench.parts import select_parts
from bench.report import print_header, print_row
from bench.timing import get_cpu_seconds
from owc_embed.tasks.channel_models.studies import pool_errors
from owc_embed.training.summary import RegressionError

MODELS = ("boosting", "forest", "extra-trees", "mlp", "rbf")
_PATH_LOSS_FILE = "vehicular/rawPLdataset.csv"
_DC_BIAS_FILE = "dc-bias/dco_ofdm_lifi_dataset.csv"


def _load_sweeps() -> tuple[pd.DataFrame, list[str]]:
    table = pd.read_csv(find_data_file("vehicular/cfr.csv"))
    return table, [name for name in table if name.startswith("f_")]


def measure_models() -> None:
    weather = pd.read_csv(find_data_file("maritime/usna_cn2_sm.csv"))
    tables: dict[str, tuple[Any, ...]] = {
        "Path loss, dB": (
            find_data_file(_PATH_LOSS_FILE),
            "Path Loss",
            "Sunload,Lane,Receiver Angle,Distance,Turbulence",
        ),
        "Frequency response, dB": _load_sweeps(),
        "log10 Cn²": (weather.assign(Cn2_3m=np.log10(weather.Cn2_3m)), "Cn2_3m"),
        "DC bias (simulated)": (find_data_file(_DC_BIAS_FILE), "bias", "M,Min,Max,std,BER,N"),
    }
    print_header("Held-out RMSE (splits or parameters)", ["Table", "Rows", *MODELS, "Mean baseline"])
    for title, arguments in tables.items():
        cells = []
        for model in MODELS:
            summary = owc_embed.train(*arguments, model=model, jobs=1).summary
            size = summary["model"].get("splits") or summary["model"]["parameters"]
            cells.append(f"{pool_errors(RegressionError.from_dict(summary['held_out'])).rmse:#.3g} ({size:,})")
        mean = np.sqrt(np.mean([error["baseline_rmse"] ** 2 for error in summary["held_out"]["targets"].values()]))
        print_row([title, f"{summary['rows']:,}", *cells, f"{mean:#.3g}"])


def measure_selection_time() -> None:
    simulated = owc_embed.simulate("path-loss", rows=10_000)
    print_header("CPU seconds to choose a model, report included", ["Table", "Rows", "Selected model", "Seconds"])
    for title, (table, targets), zoo in (
        ("DC bias (simulated)", (find_data_file(_DC_BIAS_FILE), "bias"), "quick"),
        ("Frequency response, 19 targets", _load_sweeps(), "quick"),
        ("Road measurements", (find_data_file(_PATH_LOSS_FILE), "Path Loss"), "quick"),
        ("Simulated path loss", (simulated, "Path Loss"), "quick"),
        ("The same, `--zoo full`", (simulated, "Path Loss"), "full"),
    ):
        with tempfile.TemporaryDirectory() as directory:
            start = get_cpu_seconds()
            summary = owc_embed.train(table, targets, out=Path(directory, "m.owc"), zoo=zoo, jobs=1).summary
        print_row([title, f"{summary['rows']:,}", f"`{summary['model']['kind']}`", f"{get_cpu_seconds() - start:.0f}"])


if __name__ == "__main__":
    parts = {"models": measure_models, "times": measure_selection_time}
    for part in select_parts(parts):
        parts[part]()
