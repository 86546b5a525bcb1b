"""The macros and comments that tell a caller how to fill x and read y."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import owc_embed
from tests.onnx_models import onnx


def export_header(model, directory):
    owc_embed.export(model, directory, name="m")
    return (directory / "m.h").read_text()


def parse_integer_macros(header):
    definitions = re.findall(r"^#define M_(\w+) (\d+)(?: |$)", header, re.MULTILINE)
    assert len(dict(definitions)) == len(definitions)
    return {name: int(value) for name, value in definitions}


def create_two_tensor_model(first_name, second_name, width):
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 19]>
        two (float[N,2,{width}] {first_name}, float[N,3] {second_name}) => (float[N,2,{width}] snr, float[N,3] ber)
        {{ snr = Tanh({first_name}) ber = Neg({second_name}) }}
    """)


@pytest.mark.parametrize("width", [1, 40])
def test_each_tensor_has_an_offset_and_a_size(tmp_path, width):
    model = create_two_tensor_model("rssi", "env", width)
    macros = parse_integer_macros(export_header(model, tmp_path))
    for first, second in (("INPUT_RSSI", "INPUT_ENV"), ("OUTPUT_SNR", "OUTPUT_BER")):
        assert (macros[first], macros[f"{first}_SIZE"]) == (0, 2 * width)
        assert (macros[second], macros[f"{second}_SIZE"]) == (2 * width, 3)
    row = np.zeros((1, macros["N_INPUTS"]), np.float32)
    row[0, macros["INPUT_ENV"]] = 7
    assert owc_embed.compile(model).predict(row)[0, macros["OUTPUT_BER"]] == -7


def test_tensor_macros_do_not_replace_element_macros(tmp_path):
    macros = parse_integer_macros(export_header(create_two_tensor_model("x1", "x1_size", 2), tmp_path))
    assert [macros[f"INPUT_X{index}"] for index in range(7)] == list(range(7))
    assert (macros["INPUT_TENSOR_X1"], macros["INPUT_TENSOR_X1_SIZE"]) == (0, 4)


@pytest.mark.parametrize(
    ("categories", "example"),
    [
        (["10", "20", "50"], "For 10, pass M_INPUT_LANE_IS_10, which is 0.0f"),
        (["0", "5", "none"], "For 5, pass M_INPUT_LANE_IS_5, which is 1.0f"),
        (["fog", "rain", "snow"], None),
    ],
)
def test_numeric_categories_are_documented_as_indices(tmp_path, categories, example):
    model = make_pipeline(OneHotEncoder(), DecisionTreeRegressor()).fit(pd.DataFrame({"lane": categories}), [1, 2, 3])
    header = export_header(model, tmp_path)
    assert "raw values" not in header
    assert "a category as its index" in header
    assert example in header if example else "look like numbers" not in header
