"""Runs the commands in the README and in docs/, at small sizes, and follows their links."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from owc_embed.cli.main import app
from owc_embed.training.selection.limits import SearchLimits
from owc_embed.training.selection.zoo import ZOOS
from tests.doc_files import FILE_WRITERS, ROW_COUNT
from tests.support import need_module, need_tool

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A page, a word of its command, and why that is parsed but not run.
NOT_RUN = {
    ("README.md", "demo"): "it has a test of its own",
    ("fpga.md", "bench"): "place and route takes minutes",
    ("scale-out.md", "--scheduler"): "the address stands for the reader's cluster",
}
MODULES = {"verilog": "amaranth", "tflite": "ai_edge_litert", "onnx": "onnxruntime", "cnn": "tensorflow"}
MIN_ROW_COUNTS = {"allocation": 25, "dc-bias": 300, "fso": 500}  # enough for the pages' miss rates and bounds
TOOLS = {"verilog": "verilator", "clang": "clang"}


def find_commands(text):
    """The words after each `owc-embed` in a block of code. An option in brackets counts as given."""
    shell = FENCED.sub(lambda block: re.sub("(?m)^", "    ", block[2]) * (block[1] in ("", "sh", "console")), text)
    lines = re.findall(r"(?m)^ {4,}(?:\$ )?(.*\bowc-embed .*)", shell.replace("\\\n", " "))
    parts = (part for line in lines for part in re.sub(r"\[(-[^]]*)]", r"\1", line).split("&&"))
    return [shlex.split(part, comments=True)[1:] for part in parts if re.match(r"\s*(\S*/)?owc-embed ", part)]


def parse_command(arguments):
    """Raises unless the command line accepts these words, and runs nothing."""
    command = get_command(app)
    arguments = list(arguments)
    while hasattr(command, "commands"):
        command = command.commands["link" if arguments[0].endswith(".toml") else arguments.pop(0)]
    command.make_context("owc-embed", arguments)


def get_size_options(arguments):
    """Further options. The last mention of an option wins."""
    if arguments[0] == "train":
        is_slow = {"allocation", "cnn"} & set(arguments)
        return ["--jobs", "1", *(["--epochs", "1"] if is_slow else [])]
    if arguments[0] != "simulate" or "--weather" in arguments:
        return []
    if arguments[1].endswith(".toml"):
        return ["--jobs", "1", "--bits", "2e4"]
    jobs = ["--jobs", "1"] if arguments[1] in ("allocation", "dc-bias") else []
    return ["--rows", str(MIN_ROW_COUNTS.get(arguments[1], ROW_COUNT)), *jobs]


@pytest.fixture
def reduced_workload(monkeypatch, quick_checks):
    monkeypatch.setitem(ZOOS, "quick", ("linear", "tree"))
    monkeypatch.setitem(ZOOS, "full", ("linear", "tree", "ridge"))
    for name, value in {
        "owc_embed.training.selection.search.compute_search_limits": lambda *_: SearchLimits(ROW_COUNT, 2, 2, 2, 2),
        "owc_embed.training.budget.searching.FAMILIES": ("tree", "linear"),
        "owc_embed.training.budget.searching._MAX_ROUNDS": 1,
        "owc_embed.tasks.allocation.training.trainer._TUNING_STEPS": 5,
        "owc_embed.tasks.allocation.training.trainer._STUDIED_ROOMS": 5,
    }.items():
        monkeypatch.setattr(name, value)


def create_input_files(arguments):
    """Makes the inputs that no earlier command has written."""
    for before, argument in pairwise(arguments):
        if module := MODULES.get(argument.rpartition(".")[2]):
            need_module(module)
        if argument in TOOLS:
            need_tool(TOOLS[argument])
        if argument in FILE_WRITERS and before not in ("-o", "--out") and not Path(argument).exists():
            FILE_WRITERS[argument](Path(argument))


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if find_commands(page.read_text("utf-8"))])
def test_a_pages_commands_run_in_order(name, tmp_path, monkeypatch, reduced_workload):
    monkeypatch.chdir(tmp_path)
    text = PAGES[name].read_text("utf-8")
    if links := [code for language, code in FENCED.findall(text) if language == "toml"]:
        Path("link.toml").write_text(links[0], "utf-8")
    for arguments in find_commands(text):
        parse_command(arguments)
        if any((name, argument) in NOT_RUN for argument in arguments):
            continue
        create_input_files(arguments)
        result = CliRunner().invoke(app, arguments + get_size_options(arguments), catch_exceptions=False)
        assert result.exit_code == 0, f"owc-embed {shlex.join(arguments)}\n{result.output}"
        assert all(Path(argument).exists() for option, argument in pairwise(arguments) if option == "-o")


def test_commands_are_found_in_every_form_and_a_wrong_one_is_refused():
    text = (
        "Run `owc-embed bench`.\n\n    pip install . && .venv/bin/owc-embed demo  # it's quick\n"
        '```sh\nowc-embed train t.csv \\\n  --predict "A B" [--seed 1]\n```\n```c\n    owc-embed no\n```\n'
    )
    assert find_commands(text) == [["demo"], ["train", "t.csv", "--predict", "A B", "--seed", "1"]]
    with pytest.raises(Exception, match="No such option"):
        parse_command(["simulate", "dc-bias", "-o", "t.csv", "--cluster", "x"])


@pytest.mark.parametrize(("name", "argument"), NOT_RUN)
def test_each_exception_covers_a_command(name, argument):
    assert any(argument in arguments for arguments in find_commands(PAGES[name].read_text("utf-8")))


def list_anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text("utf-8")))
    broken = []
    for link in re.findall(r"""(?:]\(|src=")(?!\w+:)([^)"\s]+)""", prose):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    assert not broken
