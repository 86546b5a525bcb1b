import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from owc_embed.cli.predict import predict
from owc_embed.cli.train import train
from owc_embed.common.errors import OwcError
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss

app = typer.Typer()
app.command()(train)
app.command()(predict)

TRAIN = ("train", "t.csv", "--predict", "Loss [/dB]", "--trees", "5")


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulate_path_loss(100, 0).rename(columns={"Path Loss": "Loss [/dB]"}).assign(Power=1)
    table.loc[3, "Loss [/dB]"] = None
    table.to_csv("t.csv", index=False)
    return table


def test_train_tells_what_it_did():
    text = run(*TRAIN, "-o", "m.owc").stdout
    for part in (
        "Dropped 1 row where 'Loss [/dB]' is missing: line 5.",
        "Left out 'Power': it is constant.",
        "'Weather' is text: 'clear', 'fog', 'rain'.",
        "RMSE",
        "Refitted on all 99 rows",
        "Saved m.owc",
    ):
        assert part in text
    summary = json.loads(run(*TRAIN, "--features", "distance,LANE", "--features", "weather", "--json").stdout)
    assert [feature["name"] for feature in summary["features"]] == ["Distance", "Lane", "Weather"]
    assert summary["held_out"]["rows"] == 20


def test_predict_answers_every_row(table):
    run(*TRAIN, "-o", "m.owc")
    table.loc[0, "Weather"], table.loc[1, "Distance"] = "hail", float("-inf")
    table.to_csv("new.csv", index=False)
    result = run("predict", "m.owc", "new.csv")
    predictions = pd.read_csv(io.StringIO(result.stdout))["Loss [/dB]"]
    assert predictions.count() == 100
    assert "unseen in training, in 1 row: 'hail'" in result.stderr
    run("predict", "m.owc", "new.csv", "-o", "p.csv")
    assert Path("p.csv").read_text() == result.stdout
    printed = json.loads(run("predict", "m.owc", "new.csv", "--json").stdout)
    assert printed["predictions"]["Loss [/dB]"] == pytest.approx(predictions.tolist())
    assert (printed["lines"][0], printed["unseen"]) == (2, {"Weather": {"hail": 1}})


def test_text_is_not_written_as_a_formula():
    pd.DataFrame({"=x": [-1, 1] * 10, "y": ["=1+1", "@a"] * 10}).to_csv("f.csv", index=False)
    assert "100.0%" in run("train", "f.csv", "--predict", "y", "--model", "tree", "-o", "m.owc").stdout
    lines = run("predict", "m.owc", "f.csv", "--keep", "=x").stdout.splitlines()
    assert lines[:3] == ["'=x,label,P(=1+1),P(@a)", "-1,'=1+1,1.0,0.0", "1,'@a,0.0,1.0"]


@pytest.mark.parametrize("command", [TRAIN, ("predict", "m.owc", "t.csv")])
def test_the_table_is_never_overwritten(command, tmp_path):
    before = Path("t.csv").read_bytes()
    with pytest.raises(OwcError, match="overwrite"):
        run(*command, "-o", str(tmp_path / "t.csv"))
    assert Path("t.csv").read_bytes() == before


def test_help_needs_nothing_heavy():
    script = "import sys, owc_embed.cli.train, owc_embed.cli.predict; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0


@pytest.mark.parametrize("options", [("mlp", "--hidden", "8,4", "--epochs", "20"), ("rbf", "--centres", "10")])
def test_a_network_is_trained_and_predicts(options):
    result = run("train", "t.csv", "--predict", "Loss [/dB]", "-o", "m.owc", "--model", *options)
    assert re.search(rf"Refitted on all 99 rows: {options[0]}, \d+ parameters\.", result.stdout)
    assert result.stderr == ""
    predictions = pd.read_csv(io.StringIO(run("predict", "m.owc", "t.csv").stdout))
    assert predictions["Loss [/dB]"].corr(pd.read_csv("t.csv")["Loss [/dB]"]) > 0.5


def test_the_report_and_feature_selection_are_options():
    assert "Wrote the report m.html" in run(*TRAIN, "-o", "m.owc").stdout
    run(*TRAIN, "-o", "n.owc", "--no-report")
    text = run(*TRAIN[:4], "--model", "ridge", "--select-features", "--jobs", "1", "--report", "r.html").stdout
    assert "lookup (baseline)" in text and "Chose --model ridge." in text
    assert sorted(path.name for path in Path().glob("*.html")) == ["m.html", "r.html"]
