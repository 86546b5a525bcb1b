"""onnx's own operator schemas are the oracle for what the importer must know."""

import pytest

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.load import import_estimator
from owc_embed.importers.onnx.attributes import (
    ALLOWED_VALUES,
    HANDLED_ATTRIBUTES,
    IRRELEVANT_ATTRIBUTES,
    MAXIMUM_OPSETS,
)
from owc_embed.importers.onnx.forests import ForestTracer
from owc_embed.importers.onnx.ml_ops import ML_LOWERINGS
from owc_embed.importers.onnx.tensor_ops import TENSOR_LOWERINGS
from owc_embed.importers.onnx.traversal import FOLDED_OPERATORS
from tests.onnx_models import make_model, make_node, onnx

# These are rejected whenever a node has them. So are the attributes that opset 7 no longer has.
REJECTED_ATTRIBUTES = {("Constant", "sparse_value"), ("Imputer", "imputed_value_int64s")}


def test_every_supported_operator_lists_its_attributes():
    operators = {*TENSOR_LOWERINGS, *ML_LOWERINGS, *FOLDED_OPERATORS, *ForestTracer([]).lowerings, "ArgMax", "ZipMap"}
    assert HANDLED_ATTRIBUTES.keys() == operators


def test_every_schema_attribute_is_classified():
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.name in HANDLED_ATTRIBUTES]
    assert {schema.name for schema in schemas} == HANDLED_ATTRIBUTES.keys()
    unclassified = set()
    for schema in schemas:
        assert schema.since_version <= MAXIMUM_OPSETS[schema.domain], f"review the new version of {schema.name}"
        versions = [other.since_version for other in schemas if other.name == schema.name]
        if not schema.domain and any(schema.since_version < version <= 7 for version in versions):
            continue
        known = f"{HANDLED_ATTRIBUTES[schema.name]} {IRRELEVANT_ATTRIBUTES.get(schema.name, '')}".split()
        unclassified |= {(schema.name, name) for name in schema.attributes if name not in (*known, *ALLOWED_VALUES)}
    assert unclassified == REJECTED_ATTRIBUTES


@pytest.mark.parametrize(
    ("nodes", "opsets", "message"),
    [
        ([make_node("Relu", threshold=1.0)], {}, "Relu.*attribute threshold"),
        ([make_node("Add", "x c", broadcast=1, axis=0)], {"opset": 6}, "Add.*attribute axis"),
        ([make_node("BatchNormalization", "x c c c c", spatial=0)], {"opset": 7}, "attribute spatial is 0"),
        ([make_node("ArgMax", axis=1, select_last_index=1)], {}, "ArgMax.*select_last_index is 1"),
        ([make_node("MaxPool", kernel_shape=[1], auto_pad="SAME")], {}, "auto_pad is 'SAME'"),
        ([make_node("Relu")], {"opset": 30}, "opset 30 of ai.onnx,"),
        ([make_node("Relu")], {"ml_opset": 6}, "opset 6 of ai.onnx.ml"),
    ],
)
def test_unknown_attributes_and_opsets_are_rejected_by_name(nodes, opsets, message):
    with pytest.raises(UnsupportedError, match=message):
        import_estimator(make_model(nodes, (2,), c=[1.0, 2.0], **opsets))


def test_attributes_inside_a_function_are_checked():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 19, "local": 1]>
        outer (float[N,2] x) => (int64[N,1] y) { y = local.Choose(x) }
        <domain: "local", opset_import: ["": 19]>
        Choose (scores) => (label) { label = ArgMax<axis=1, select_last_index=1>(scores) }
    """)
    with pytest.raises(UnsupportedError, match="select_last_index"):
        import_estimator(model)
