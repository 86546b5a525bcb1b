"""Times every command and its Python API call, on a small input and on ten times the default size."""

import argparse
import contextlib
import os
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import owc_embed
from bench.report import format_upper_bound, print_header, print_row
from bench.timing import Usage, get_cpu_seconds, run_command

SMALL = 0
LARGE = 1
_LINKS = ("[transmitter]\nfft = 128\nqam = 8\n", "[transmitter]\nfft = 4096\nqam = [8, 32, 128, 512]\n")
_ROOM = "[access_points]\ncolumns = {0}\nrows = {0}\n[users]\ncount = {1}\n"
_LIBRARIES = ("matplotlib.figure", "pandas", "sklearn.ensemble", "sklearn.neural_network", "scipy.stats")


@dataclass(frozen=True)
class Case:
    title: str
    large: str  # describes the large input
    call: str  # the command and its arguments
    options: dict[str, Any]  # a tuple is (small value, large value)
    is_slow: bool = False  # the API call gets the large input only with --all-api-calls

    def get_options(self, size: int) -> dict[str, Any]:
        return {key: value[size] if isinstance(value, tuple) else value for key, value in self.options.items()}


def _create_simulate_case(task: str, rows: int, is_slow: bool = False, small_rows: int = 500, **options: Any) -> Case:
    options |= {"rows": (small_rows, rows), "out": f"{task}.csv"}
    return Case(f"simulate {task}", f"{rows:,} rows", f"simulate {task}", options, is_slow)


def _create_train_case(title: str, large: str, table: str, out: str, is_slow: bool = True, **options: Any) -> Case:
    return Case(f"train, {title}", large, f"train {table}.csv", options | {"jobs": 1, "out": f"{out}.owc"}, is_slow)


def _create_export_case(title: str, large: str, source: str, out: str, is_slow: bool = False, **options: Any) -> Case:
    return Case(f"export, {title}", large, f"export {source}", options | {"out": out}, is_slow)


_SWEEP = {"bits": (1e5, 6e6), "jobs": 1, "out": "link.html"}
_PATH_LOSS_INPUT = ("50,000 rows", "path-loss")
_LOSS = "Path Loss"
_FOREST = "50,000 splits"
_NETWORK = "14,000 weights"
_LINK = "N=4096, 4 QAM orders"
# Later cases read the files that earlier cases write.
CASES = (
    _create_simulate_case("path-loss", 50_000),
    _create_simulate_case("frequency-response", 15_000),
    _create_simulate_case("fso", 200_000),
    _create_simulate_case("dc-bias", 50_000, True, small_rows=600, symbols=1, jobs=1),
    _create_simulate_case("allocation", 100_000, True, room="room.toml", jobs=1),
    Case("simulate, a link", "N=4096, 6 million bits", "simulate link.toml", _SWEEP, True),
    _create_train_case(
        "extra-trees",
        *_PATH_LOSS_INPUT,
        "forest",
        False,
        predict=_LOSS,
        model="extra-trees",
        trees=(2, 200),
        leaves=251,
    ),
    _create_train_case("mlp", *_PATH_LOSS_INPUT, "network", predict=_LOSS, hidden=("9,7", "130,97"), epochs=10),
    _create_train_case("a comparison", *_PATH_LOSS_INPUT, "best", predict=_LOSS),
    _create_train_case("a budget", *_PATH_LOSS_INPUT, "budget", predict=_LOSS, cpu="cortex-m3", flash="12k"),
    _create_train_case("path-loss", *_PATH_LOSS_INPUT, "task", task="path-loss"),
    _create_train_case("frequency-response", "15,000 rows", "frequency-response", "task", task="frequency-response"),
    _create_train_case("fso", "200,000 rows", "fso", "task", task="fso"),
    _create_train_case("dc-bias", "50,000 rows", "dc-bias", "bias", False, task="dc-bias", miss_rate=0.1),
    _create_train_case("allocation", "100,000 rows", "allocation", "allocator", task="allocation"),
    Case("predict, forest", f"{_FOREST}, 50,000 rows", "predict forest.owc path-loss.csv", {"out": "predictions.csv"}),
    Case(
        "predict, network", f"{_NETWORK}, 50,000 rows", "predict network.owc path-loss.csv", {"out": "predictions.csv"}
    ),
    _create_export_case("forest", _FOREST, "forest.owc", "forest", True),
    _create_export_case("network", _NETWORK, "network.owc", "network"),
    _create_export_case("transmitter", _LINK, "link.toml", "transmitter"),
    _create_export_case("allocator", "64 access points, 20 users", "hall.toml", "allocator"),
    _create_export_case("TFLite", _NETWORK, "numeric.owc", "tflite", target="tflite"),
    _create_export_case("ONNX", _FOREST, "forest.owc", "onnx", target="onnx"),
    _create_export_case("Verilog", _LINK, "link.toml", "verilog", True, target="verilog"),
    *(
        Case(f"{command}, {kind}", large, f"{command} {kind}", {}, True)
        for command in ("verify", "bench")
        for kind, large in (("forest", _FOREST), ("network", _NETWORK), ("transmitter", _LINK))
    ),
)


def _prepare_inputs(directory: Path, size: int) -> None:
    """Writes the inputs that no case produces. TFLite cannot encode text, so its network omits the Weather column."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "link.toml").write_text(_LINKS[size])
    (directory / "room.toml").write_text(_ROOM.format(2, 2))
    (directory / "hall.toml").write_text(_ROOM.format(*((2, 2), (8, 20))[size]))
    table = owc_embed.simulate("path-loss").drop(columns="Weather")
    hidden = ("9,7", "130,97")[size]
    owc_embed.train(table, _LOSS, out=directory / "numeric.owc", hidden=hidden, epochs=10, report=False, jobs=1)


def _import_libraries() -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # the CPU time of persistent workers cannot be measured
    for name in _LIBRARIES:
        import_module(name)
    for name in owc_embed.__all__:
        getattr(owc_embed, name)


def _time_api_call(case: Case, size: int, directory: Path) -> float:
    command, *arguments = case.call.split()
    options = case.get_options(size)
    if command in ("export", "demo"):
        options["out_dir"] = options.pop("out")
    with contextlib.chdir(directory):
        start = get_cpu_seconds()
        getattr(owc_embed, command)(*arguments, **options)
        return get_cpu_seconds() - start


def _measure_command(case: Case, size: int, directory: Path) -> Usage:
    options = (f"--{key.replace('_', '-')}={value}" for key, value in case.get_options(size).items())
    with contextlib.chdir(directory):
        return run_command([*case.call.split(), *options])


def _measure_case(case: Case, size: int, directory: Path, api_worker: Executor | None) -> list[str]:
    usage = _measure_command(case, size, directory)
    api_seconds = f"{api_worker.submit(_time_api_call, case, size, directory).result():.1f}" if api_worker else ""
    return [f"{usage.cpu_seconds:.1f}", api_seconds, f"{usage.peak_gb:.2f}"]


def _measure_startup(directory: Path, api_worker: Executor) -> None:
    def print_usage(title: str, usage: Usage, target: float, api_seconds: str = "") -> None:
        wall = format_upper_bound(usage.wall_seconds, target, ".2f")
        print_row([title, f"{usage.cpu_seconds:.2f}", api_seconds, f"{usage.peak_gb:.2f}", wall])

    print_header("Start-up and first run", ["Command", "CPU, s", "API", "GB", "Wall, s"])
    print_usage(
        "--help, best of 10", min((run_command(["--help"]) for _ in range(10)), key=lambda u: u.wall_seconds), 0.3
    )
    demo = Case("demo", "", "demo", {"out": "demo"})
    api_seconds = api_worker.submit(_time_api_call, demo, SMALL, directory).result()
    print_usage("demo", _measure_command(demo, SMALL, directory), 60, f"{api_seconds:.2f}")
    arguments = ["demo", "-o", directory / "demo", "--compiler", "bundled"]
    with tempfile.TemporaryDirectory() as cache:
        print_usage(
            "demo, bundled compiler with an empty cache", run_command(arguments, {"ZIG_GLOBAL_CACHE_DIR": cache}), 60
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.commands", description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="Substrings of case titles, or start-up. Most need earlier cases' files."
    )
    parser.add_argument("--directory", type=Path, help="Keeps the files there, to rerun single cases later.")
    parser.add_argument("--all-api-calls", action="store_true", help="Also times slow API calls on large inputs.")
    options = parser.parse_args()

    def is_selected(title: str) -> bool:
        return not options.only or any(word in title for word in options.only)

    # API calls run in a worker, because a child process inherits the peak memory of this one.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, initializer=_import_libraries) as api_worker:
        small, large = ((options.directory or Path(scratch)).resolve() / name for name in ("small", "large"))
        list(api_worker.map(_prepare_inputs, (small, large), (SMALL, LARGE)))
        if cases := [case for case in CASES if is_selected(case.title)]:
            columns = ["Command", "Small: CPU, s", "API", "GB", "Large input", "CPU, s", "API", "GB"]
            print_header("Each command and its Python API call", columns)
        for case in cases:
            small_cells = _measure_case(case, SMALL, small, api_worker)
            large_cells = _measure_case(
                case, LARGE, large, api_worker if options.all_api_calls or not case.is_slow else None
            )
            print_row([case.title, *small_cells, case.large, *large_cells])
        if is_selected("start-up"):
            _measure_startup(small, api_worker)


if __name__ == "__main__":
    main()
