import re
from pathlib import Path

import pytest

from bench.__main__ import SUITES, main
from bench.report import format_lower_bound, format_speed_up, format_upper_bound, parse_verdicts

ROOT = Path(__file__).parent.parent


@pytest.fixture
def stub_suites(monkeypatch):
    row = "from bench.report import *; print_row(['a row', format_upper_bound(1, 2), format_upper_bound({}, 1_000)])"
    for name, code in {"good": row.format(9), "slow": row.format(1001), "broken": f"{row.format(9)}; 1 / 0"}.items():
        monkeypatch.setitem(SUITES, name, ["-c", code])


@pytest.mark.parametrize(
    ("names", "status", "totals"),
    [
        (["good"], 0, "Targets met: 2. Missed: 0. Suites that failed: 0."),
        (["slow", "good"], 1, "Targets met: 3. Missed: 1. Suites that failed: 0."),
        (["broken", "good"], 1, "Targets met: 4. Missed: 0. Suites that failed: 1."),
    ],
)
def test_all_suites_run_and_a_miss_or_failure_sets_the_exit_status(stub_suites, capsys, names, status, totals):
    assert main(names) == status
    output = capsys.readouterr().out
    assert output.splitlines()[-1] == totals
    assert "| a row | 1 (≤ 2: met) | 9 (≤ 1,000: met) |" in output
    assert ("Missed in slow: | a row |" in output) == ("slow" in names)


def test_unknown_suite_is_rejected_before_any_suite_runs(stub_suites, capsys):
    with pytest.raises(SystemExit):
        main(["good", "forest"])
    out, err = capsys.readouterr()
    assert not out and "unknown suite forest" in err


def test_all_target_formats_are_parsed_and_nan_is_a_miss():
    cells = [
        format_lower_bound(0.98, 0.99, ".2%"),
        format_speed_up(3, 1.5),
        format_upper_bound(float("nan"), 1),
        format_lower_bound(5, None),
    ]
    assert parse_verdicts(" | ".join(cells)) == [False, True, False]


def test_runner_and_docs_list_exactly_the_existing_suites():
    programs = {
        path.relative_to(ROOT / "bench").parts[0].removesuffix(".py")
        for path in ROOT.glob("bench/**/*.py")
        if '__name__ == "__main__"' in path.read_text("utf-8")
    } - {"__main__"}
    assert programs - {"budget_rates"} == {arguments[1].removeprefix("bench.") for arguments in SUITES.values()}
    pages = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    assert set(re.findall(r"python -m bench\.(\w+)", pages)) - {"NAME"} == programs
