"""Changes one numeric literal of NAME.c or NAME.h at a time. `verify` must fail if that changes a result."""

import re
import subprocess

import numpy as np
import pytest

import owc_embed
from owc_embed.api.registry import COMPONENTS
from owc_embed.api.verify import load_exports
from owc_embed.pipeline.verification import verify_artifact
from tests.mutation.subjects import IS_THOROUGH, assert_no_survivors, create_subject
from tests.support import need_tool

MUTANT_COUNTS = {"m.c": 150, "m.h": 30} if IS_THOROUGH else {"m.c": 14, "m.h": 3}
EXPORTS = [
    ("forest", {"optimize": "speed"}),
    ("forest", {"optimize": "size"}),
    ("boosted_classifier", {"optimize": "size"}),
    ("relu_regressor", {}),
    ("tanh_classifier", {}),
    ("relu_regressor", {"quantize": "int8"}),
]
TOKEN = re.compile(
    r'/\*.*?\*/|"(?:\\.|[^"\\])*"|^[ \t]*#[ \t]*(?:if|elif|pragma|include)[^\n]*|[A-Za-z_]\w*'
    r"|(?P<number>0x[0-9A-Fa-f]+|\d+\.?\d*(?:e[-+]?\d+)?)(?P<suffix>\w*)",
    re.DOTALL | re.MULTILINE,
)
# A user's program, which shares no code with `verify`. It writes the outputs, the label and the result of in_range.
DRIVER = """
#include <stdio.h>
#include "m.h"
int main(void)
{
    static const float weather[] = {-1.0f, M_INPUT_WEATHER_IS_CLEAR, M_INPUT_WEATHER_IS_FOG, M_INPUT_WEATHER_IS_RAIN};
    static const int output_indices[] = {OUTPUT_INDICES};
    static m_work work;
    static float row[5], x[16], y[16];
    while (fread(row, sizeof row, 1, stdin)) {
        float extras[2] = {0, 0};
        x[M_INPUT_PRESSURE] = row[0];
        x[M_INPUT_ANGLE] = row[1];
        x[M_INPUT_DISTANCE] = row[2];
        x[M_INPUT_WEATHER] = weather[(int)row[3] + 1];
        x[M_INPUT_LANE] = row[4];
        m_predict(x, y, &work);
        for (unsigned i = 0; i < sizeof output_indices / sizeof(int); i++) fwrite(&y[output_indices[i]], 4, 1, stdout);
#ifdef M_NO_LABEL
        extras[0] = (float)m_classify(x, &work);
#endif
        extras[1] = (float)IN_RANGE;
        fwrite(extras, sizeof extras, 1, stdout);
    }
    return 0;
}
"""


def write_driver(directory):
    header = (directory / "m.h").read_text()
    driver = DRIVER.replace("OUTPUT_INDICES", ", ".join(re.findall(r"#define (M_OUTPUT_\w+)", header)))
    driver = driver.replace("IN_RANGE", "m_in_range(x)" if "m_in_range" in header else "0")
    (directory / "driver.c").write_text(f'#include "m.c"\n{driver}')


def run_driver(directory, rows, *flags):
    """Returns the driver's results for `rows`, or None if it does not build, crashes or times out."""
    try:
        build_command = [need_tool("gcc"), "-w", *flags, "driver.c", "-lm", "-o", "driver"]
        subprocess.run(build_command, cwd=directory, check=True, capture_output=True)
        result = subprocess.run(
            [directory / "driver"], input=rows.tobytes(), check=True, capture_output=True, timeout=2
        )
    except subprocess.SubprocessError:
        return None
    return np.frombuffer(result.stdout, np.float32).reshape(len(rows), -1)


def find_compiled_literals(directory, file_name):
    """Returns the matches of the literals in `file_name` that the host's preprocessor keeps."""
    path = directory / file_name
    source = path.read_text()
    path.write_text(TOKEN.sub(lambda match: f"LITERAL_{match.start()}" if match["number"] else match[0], source))
    expanded = subprocess.run(
        [need_tool("gcc"), "-E", "driver.c"], cwd=directory, capture_output=True, text=True
    ).stdout
    path.write_text(source)
    offsets = set(map(int, re.findall(r"LITERAL_(\d+)", expanded)))
    return [match for match in TOKEN.finditer(source) if match.start() in offsets]


def mutate_literal(text, generator):
    if text.startswith("0x") or text.isdigit():
        value = int(text, 0)
        return hex(generator.choice([value + 1, abs(value - 1), value // 2 if value > 1 else 2]))
    return repr(float(text) * float(generator.choice([1.002, 0.9, 2.0])) or 1.0)


def is_caught(directory):
    try:
        (artifact,) = load_exports(directory)
        # Only the host's part of `verify`, which is faster.
        verify_artifact(COMPONENTS[artifact.kind].create_component().create_verifier(artifact))
        owc_embed.verify(directory)
    except owc_embed.OwcError:
        return True
    return False


@pytest.mark.parametrize(("name", "options"), EXPORTS, ids=lambda value: str(value))
def test_verify_catches_every_literal_that_changes_a_result(tmp_path, monkeypatch, quick_checks, name, options):
    monkeypatch.setattr("owc_embed.pipeline.isolation.CALL_TIMEOUT_SECONDS", 0.5)
    subject = create_subject(name)
    is_quantized = "quantize" in options
    owc_embed.export(subject.estimator, tmp_path, "m", rows=subject.training_table if is_quantized else None, **options)
    write_driver(tmp_path)
    baseline = run_driver(tmp_path, subject.fresh_rows)
    assert is_quantized or not subject.violates_contract(baseline[:, :-2])

    def classify_mutant():
        results = run_driver(tmp_path, subject.fresh_rows)
        if results is not None:
            exact_columns = slice(None) if is_quantized else slice(-2, None)
            is_identical = np.array_equal(results[:, exact_columns], baseline[:, exact_columns], equal_nan=True)
            if is_identical and (is_quantized or not subject.violates_contract(results[:, :-2])):
                return "equivalent"
        if is_caught(tmp_path):
            return "caught"
        # Such a mutant has no defined result, so the driver and `verify` need not see the same one.
        sanitizer_flags = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
        return "undefined" if run_driver(tmp_path, subject.fresh_rows, *sanitizer_flags) is None else "survived"

    generator = np.random.default_rng(0)
    outcomes = {}
    for file_name, count in MUTANT_COUNTS.items():
        literals = find_compiled_literals(tmp_path, file_name)
        source = (tmp_path / file_name).read_text()
        for index in generator.permutation(len(literals))[:count]:
            start, end = literals[index].span("number")
            replacement = mutate_literal(source[start:end], generator)
            (tmp_path / file_name).write_text(source[:start] + replacement + source[end:])
            line_number = source.count("\n", 0, start)
            line = source.splitlines()[line_number].strip()
            outcomes[f"{file_name}:{line_number + 1} ({start}): {source[start:end]} -> {replacement} in {line}"] = (
                classify_mutant()
            )
        (tmp_path / file_name).write_text(source)
    assert_no_survivors(f"Literals of {name} {options}", outcomes)
