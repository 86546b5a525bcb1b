"""The C backend's table from operator type to lowering."""

import pytest

from owc_embed.backends.c.graph.lowering import LOWERINGS, NO_CODE_OPERATORS
from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from tests.float_graphs import build_chain
from tests.graphs import generate_sources


def test_every_operator_has_an_entry():
    classes = {value for value in vars(ops).values() if isinstance(value, type) and issubclass(value, ops.Op)}
    concrete_classes = {operator for operator in classes if not operator.__subclasses__()}
    assert concrete_classes == {*LOWERINGS, *NO_CODE_OPERATORS}


def test_an_operator_without_an_entry_is_rejected_by_name(monkeypatch):
    monkeypatch.delitem(LOWERINGS, ops.Softmax)
    with pytest.raises(UnsupportedError, match="Softmax"):
        generate_sources(build_chain((3,), ops.Softmax()))
