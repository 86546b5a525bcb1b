"""The Verilog exports of forests and integer MLPs are bit-exact with the C exports."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import owc_embed
from owc_embed import OwcError
from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import Input
from tests.drawn_layers import (
    _add_layer,
    create_integer_rows,
    draw_quantization,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)
from tests.forests import (
    GeneratedForest,
    create_random_tree,
    create_threshold_pool,
    draw_forest,
    make_forest,
    make_tree,
    to_imported,
)
from tests.graphs import run_c_integers
from tests.support import need_module, need_tool

need_module("amaranth")
need_tool("verilator")
FEW_EXAMPLES = settings(max_examples=settings().max_examples // 8, phases=[Phase.generate])
STUMP = make_tree([(0, [7.5], False, ~0, ~1, 0.5)], [1.0, 2.0])


@pytest.fixture(autouse=True)
def short_simulations(monkeypatch):
    monkeypatch.setattr("owc_embed.components.model.verilog.description._MAX_CLOCKS", 150_000)


def export(model, directory, **options):
    if hasattr(model, "nodes"):
        model = ImportedModel(
            model, lambda rows, graph=model: ReferenceOutputs(predict(graph, rows, np.float32)), "the IR"
        )
    return owc_embed.export(to_imported(model), directory, "m", "verilog", **options)


def read_fields(directory, side, dtypes):
    """Returns the test vectors of `side` ("in" or "out"), with one column for each field of a beat."""
    words = [int(word, 16) for word in (directory / f"m_{side}.hex").read_text().splitlines()[1:]]
    beat = np.dtype([("", dtype) for dtype in dtypes])
    return np.frombuffer(b"".join(word.to_bytes(beat.itemsize, "little") for word in words), beat).tolist()


def create_small_forest(rng, pools, inputs, width, **options):
    trees = [
        create_random_tree(rng, pools, size, lambda n: rng.normal(size=(n, width)) * (1 + np.arange(width)), 0, 0.3)
        for size in (25, 7, 1, 0, 3)
    ]
    return make_forest(inputs, trees, rng.normal(size=width), **options)


def draw_layer_chain(draw, dtype, kinds):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    builder = start_with_quantize(replace(draw(draw_quantization(dtype)), shape=(draw(st.sampled_from([4, 1, 2, 7])),)))
    for kind in kinds:
        _add_layer(draw, builder, kind, rng)
    graph = finish_with_dequantize(builder)
    try:
        run_integer_subgraph(graph, create_integer_rows(graph))
    except UnsupportedError:
        assume(False)
    return graph


@st.composite
def draw_mlp(draw):
    dtype = draw(st.sampled_from(["int8", "int8", "int16"]))
    middle_kinds = st.lists(
        st.sampled_from(["unary", "dense", "requantize"] if dtype == "int8" else ["dense"]), max_size=2
    )
    return draw_layer_chain(draw, dtype, ["dense", *draw(middle_kinds), "dense"])


@FEW_EXAMPLES
@given(forest=draw_forest(), optimize=st.sampled_from(["speed", "size"]), bits=st.sampled_from([None, 12, 1, 3, 24]))
def test_random_forests_pass_the_testbench(forest, optimize, bits, tmp_path_factory):
    assume(0 < forest.split_count < 100)
    options = {"optimize": optimize, "input_bits": bits, "signed_inputs": bits in (3, 12)}
    assert (export(forest, tmp_path_factory.mktemp("any"), **options)["clocks_a_beat"] == 1) == (optimize == "speed")


@FEW_EXAMPLES
@given(graph=draw_mlp(), multipliers=st.sampled_from([2, None, 1, 16]))
def test_random_mlps_pass_the_testbench_and_match_c(graph, multipliers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("any")
    source = graph.tensors[1]
    result = graph.tensors[-2]
    assert (export(graph, directory, multipliers=multipliers)["clocks_a_beat"] == 1) == (multipliers is None)
    inputs = np.array(read_fields(directory, "in", [source.dtype] * source.size))
    np.testing.assert_array_equal(
        read_fields(directory, "out", [result.dtype] * result.size), run_c_integers(graph, inputs)
    )


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_classifier_vectors_match_c(optimize, tmp_path):
    rng = np.random.default_rng(0)
    inputs = [Input("a */ b\n"), Input("b", accepts_missing=False), Input("c", low=-1.0, high=1.5)]
    pools = [create_threshold_pool(kind, rng, 9) for kind in ("edges", "denormal", "normal")]
    forest = create_small_forest(rng, pools, inputs, 3, labels=(4, 5, 6))
    forest = replace(forest, signature=replace(forest.signature, scores=True))
    export(forest, tmp_path, optimize=optimize)
    text = (tmp_path / "m.v").read_text()
    assert "signed fields of 24 bits" in text and "a * / b\\n" in text

    results = GeneratedForest(forest, "speed").run_on_host(read_fields(tmp_path, "in", ["<f4"] * 3))
    beats = np.array(read_fields(tmp_path, "out", ["<u2", "i1"] * 3 + ["u1"]))
    totals = beats[:, 0:6:2] + (beats[:, 1:6:2] << 16)
    user = beats[:, 6]
    outputs = totals.astype(np.float32) * np.float32(re.findall(r"= q \* (\S+)", text))
    assert set(user) == {0, 1, 2, 4}
    np.testing.assert_array_equal(np.where(user[:, None] == 4, np.nan, outputs), results.outputs)
    np.testing.assert_array_equal(user[user < 4] + 4, results.labels[user < 4])


def test_integer_inputs_prune_branches_and_cover_each_threshold_in_two_simulators(tmp_path):
    splits = [(0, [2.5], False, 1, 2, 0.5), (0, [-40], False, ~0, ~1, 0.5), (0, [2.75], False, ~2, 3, 0.5)]
    tree = make_tree([*splits, (1, [-3, 9], False, ~3, ~4, 0.5)], [10.0, 20.0, 30.0, 40.0, 50.0])
    result = export(make_forest(2, [tree]), tmp_path, input_bits=5, signed_inputs=True)
    assert "with 2 splits" in result["summary"] and result["latency"] <= 6
    rows = np.array(read_fields(tmp_path, "in", ["i1"] * 2))
    assert {2, 3} <= set(rows[:, 0]) and {-3, -2, 9, 10} <= set(rows[rows[:, 0] > 2, 1])
    subprocess.run([need_tool("iverilog"), "-g2001", "-o", "tb", "m_tb.v", "m.v"], cwd=tmp_path, check=True)
    assert "PASS" in subprocess.run(["vvp", "tb"], cwd=tmp_path, capture_output=True, text=True).stdout


def create_float_mlp(*middle, width=3):
    rng = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((2,)))
    layers = ops.Dense(rng.normal(size=(width, 2)), np.ones(width)), ops.Dense(rng.normal(size=(3, width)), np.zeros(3))
    for op in (layers[0], *middle, layers[1], ops.Softmax()):
        builder.add(op, *[len(builder.nodes)] * (1 + isinstance(op, ops.Binary)))
    graph = finish_with_dequantize(builder)
    return replace(graph, signature=replace(graph.signature, labels=("a", "b", "c")))


def test_softmax_classifier_outputs_logits_with_documented_scales(tmp_path):
    graph = create_float_mlp(ops.Unary("tanh"))
    rows = np.random.default_rng(1).normal([0, 1], [1, 0.2], (200, 2))
    result = export(graph, tmp_path, quantize="int8", rows=rows)
    assert any("softmax is omitted" in note for note in result["notes"])
    lines = re.findall(r"= \w+ \* (\S+)(?: ([+-] \S+))?", (tmp_path / "m.v").read_text().split("*/")[0])
    gains, offsets = np.array([(gain, offset.replace(" ", "") or 0) for gain, offset in lines], float).T
    inputs, beats = (np.array(read_fields(tmp_path, *side))[:200] for side in (("in", ["i1"] * 2), ("out", ["i1"] * 4)))
    np.testing.assert_allclose(inputs, rows * gains[:2] + offsets[:2], atol=0.501)
    powers = np.exp(beats[:, :3] * gains[2:] + offsets[2:])
    expected = predict(graph, rows)
    np.testing.assert_allclose(powers / powers.sum(axis=1, keepdims=True), expected, atol=0.03)
    assert np.mean(beats[:, 3] == expected.argmax(axis=1)) > 0.97


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (make_forest(1, [STUMP]), {"input_bits": 4, "rows": [[1.5]]}, "'x0' contains 1.5"),
        (make_forest(1, [STUMP]), {"input_bits": 4, "rows": [[16]]}, "from 0 to 15"),
        (make_forest(1, [STUMP]), {"input_bits": 4, "rows": [[np.nan]]}, "missing values"),
        (make_forest(1, [STUMP]), {"input_bits": 25}, r"in \[1, 24\]"),
        (make_forest(1, [STUMP]), {"signed_inputs": True}, "`input_bits`"),
        (make_forest(1, [STUMP]), {"multipliers": 2}, "do not apply to a forest"),
        (make_forest(1, [STUMP] * 10_001), {}, "optimize='size'"),
        (make_forest(300, [STUMP]), {}, "do not fit in a beat"),
        (create_float_mlp(), {}, "quantize='int8'"),
        (create_float_mlp(), {"input_bits": 8}, "only to forests"),
        (create_float_mlp(width=500), {"quantize": "int8"}, "multipliers=16"),
        (create_float_mlp(ops.Binary("multiply")), {"quantize": "int8", "rows": np.eye(2)}, "operator multiply"),
        (create_float_mlp(ops.Unary("tanh")), {"quantize": "int16", "rows": np.eye(2)}, "tanh in int16"),
    ],
)
def test_unsupported_models_and_options_are_rejected(model, options, message, tmp_path):
    with pytest.raises(OwcError, match=message):
        export(model, tmp_path, **options)


def test_other_targets_reject_verilog_options(tmp_path):
    with pytest.raises(OwcError, match="applies to these targets: verilog"):
        owc_embed.export(to_imported(make_forest(1, [STUMP])), tmp_path, input_bits=12)
