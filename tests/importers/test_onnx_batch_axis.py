"""An export computes one row at a time, so operators that mix the first axis must be rejected by name."""

import numpy as np
import pytest

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.load import import_estimator
from owc_embed.ir.interpreter import predict
from tests.onnx_models import onnx, run_onnxruntime

CONSTANTS = """
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64[1] far = {-999}, int64[2] pairs = {-1, 2},
    int64[2] quadruples = {-1, 4}, int64[2] one_row = {1, 2}, int64[4] first_axis_pads = {1, 0, 0, 0},
    int64[3] signal = {1, 1, -1}, float[2,2] w = {1, 2, -3, 4}, float[1,2] c = {1, 2}, float[1] tiny = {1e-9},
    float[1] huge = {1e9}, float[3,2] positions = {1, 2, 3, 4, 5, 6}
"""
ROW_COUNT = "s = Shape<end=1>(x) n = Cast<to=1>(s)"
TREE = """ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],
    nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_featureids=[0,0,0], nodes_values=[0.0,0.0,0.0],
    nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0], target_treeids=[0,0], target_nodeids=[1,2],
    target_ids=[0,0], target_weights=[1.0,2.0]>"""


def parse_model(body, first_axis="T"):
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 19, "ai.onnx.ml": 3]>
        test (float[{first_axis},2] x) => (float[A,B] y) <{CONSTANTS}> {{ {body} }}
    """)


MIXING_BODIES = [
    *((f"Reduce{kind}", f"m = Reduce{kind}(x, zero) y = Sub(x, m)") for kind in ("Mean", "Sum", "Max", "Prod")),
    ("ReduceMean", "m = ReduceMean(x) y = Sub(x, m)"),
    ("ReduceMean", "m = ReduceMean(x, zero) d = Mul(m, tiny) y = Add(x, d)"),
    ("ReduceMax", "d = Sub(x, huge) r = Relu(d) m = ReduceMax(r, zero) y = Add(x, m)"),
    ("Softmax", "y = Softmax<axis=0>(x)"),
    ("Softmax", "t = Transpose(x) s = Softmax(t) y = Transpose(s)"),
    ("Reshape|MatMul", "t = Transpose(x) r = Reshape(t, pairs) y = MatMul(r, w)"),
    ("Flatten|Softmax", "f = Flatten<axis=0>(x) y = Softmax(f)"),
    ("Concat", "y = Concat<axis=0>(c, x)"),
    ("Concat", "n = Neg(x) j = Concat<axis=0>(x, n) y = Reshape(j, quadruples)"),
    ("Gather", "g = Gather(x, zero) y = Sub(x, g)"),
    ("Slice", "s = Slice(x, zero, one, zero) y = Sub(x, s)"),
    ("Slice", "s = Slice(x, last, far, zero, last) y = Sub(x, s)"),
    ("Slice", "y = Slice(x, last, far, zero, last)"),
    ("Pad", "y = Pad(x, first_axis_pads)"),
    ("MaxPool", "r = Reshape(x, signal) p = MaxPool<kernel_shape=[2], pads=[1,0]>(r) y = Reshape(p, pairs)"),
    ("Add", "t = ReduceSum(x, one) u = Transpose(t) y = Add(t, u)"),
    ("MatMul", "t = Transpose(x) y = MatMul(t, x)"),
]


@pytest.mark.parametrize("first_axis", ["T", 4])
@pytest.mark.parametrize(("operator", "body"), MIXING_BODIES)
def test_operators_that_mix_rows_are_rejected_by_name(operator, body, first_axis):
    with pytest.raises(UnsupportedError, match=f"operator ({operator if first_axis == 'T' else '[A-Z]'})"):
        import_estimator(parse_model(body, first_axis))


@pytest.mark.parametrize(
    ("operator", "body"),
    [
        ("Div", f"{ROW_COUNT} y = Div(x, n)"),
        ("Add", f"{ROW_COUNT} d = Mul(n, tiny) y = Add(x, d)"),
        ("Add", "y = Add(x, positions)"),
        ("Slice", f"s = Slice(x, last, far, zero, last) y = {TREE}(s)"),
        ("Mul", f"{ROW_COUNT} t = {TREE}(x) y = Mul(t, n)"),
    ],
)
def test_dependence_on_the_row_count_or_index_is_rejected_by_name(operator, body):
    with pytest.raises(UnsupportedError, match=f"operator {operator}.*first axis"):
        import_estimator(parse_model(body))


@pytest.mark.parametrize(
    ("body", "batch_axis"),
    [
        ("t = Transpose(x) s = Softmax<axis=0>(t) y = Transpose(s)", 0),
        ("t = Transpose(x) m = ReduceMean(t, zero) y = Sub(t, m)", 1),
        ("n = Neg(x) j = Concat<axis=0>(x, n) t = Tanh(j) a, b = Split<num_outputs=2>(t) y = Mul(a, b)", 0),
        ("f = Reshape(x, last) t = Tanh(f) s = Shape(x) y = Reshape(t, s)", 0),
        ("s = Shape<start=1>(x) n = Cast<to=1>(s) y = Div(x, n)", 0),
        ("s = Shape(x) e = Expand(c, s) y = Concat<axis=1>(x, e)", 0),
    ],
)
def test_operators_that_keep_rows_independent_match_a_batched_run(body, batch_axis):
    model = parse_model(body)
    rows = np.random.default_rng(0).normal(size=(7, 2)).astype(np.float32)
    expected = np.moveaxis(run_onnxruntime(model, rows)[0], batch_axis, 0)
    np.testing.assert_allclose(predict(import_estimator(model).model, rows), expected, atol=1e-6)


def test_a_model_that_runs_on_one_row_only_is_accepted():
    model = parse_model("r = Reshape(x, one_row) y = MatMul(r, w)")
    np.testing.assert_allclose(predict(import_estimator(model).model, np.float32([[1, 1]])), [[-2, 6]])
