"""Small simulated stand-ins for the files that the docs' commands name. Each function writes one to a path."""

import numpy as np
import pandas as pd
import skops.io
from sklearn.tree import DecisionTreeRegressor

import owc_embed
from tests.support import need_module

ROW_COUNT = 120


def _create_road_table():
    return owc_embed.simulate("path-loss", rows=ROW_COUNT)


def _create_numeric_table(columns):
    return pd.DataFrame(np.random.default_rng(0).integers(0, 4096, (ROW_COUNT, columns))).add_prefix("x")


def _create_weather_table(**names):
    """In °C, °F, inHg, mph and miles, under these names."""
    ranges = {"air": (5, 20), "sea": (-3, 3), "dew": (20, 40), "bar": (29, 31), "wind": (0, 20), "sight": (1, 10)}
    random = np.random.default_rng(0)
    return pd.DataFrame({name: random.uniform(*ranges[key], ROW_COUNT).round(2) for key, name in names.items()})


def _create_table_writer(create_table):
    return lambda path: create_table().to_csv(path, index=False)


def _create_text_writer(text):
    return lambda path: path.write_text(text)


def _create_model_writer(**options):
    table = _create_numeric_table(3).assign(y=lambda frame: np.hypot(frame.x0, frame.x1) + frame.x2)
    return lambda path: owc_embed.train(table, "y", out=path, report=False, jobs=1, **options)


def _write_loss_model(path):
    owc_embed.train(_create_road_table(), "Path Loss", out=path, trees=3, depth=2, report=False, jobs=1)


def _write_keras_model(path):
    keras = need_module("keras")
    keras.utils.set_random_seed(0)
    layers = keras.layers
    keras.Sequential([keras.Input((8, 1)), layers.Conv1D(2, 3), layers.Flatten(), layers.Dense(1)]).save(path)


def _write_onnx_model(path):
    from tests.onnx_models import make_model, make_node

    path.write_bytes(make_model([make_node("MatMul", "x w")], [2], w=[[1.0], [2.0]]).SerializeToString())


def _write_tflite_model(path):
    _create_model_writer(hidden=4)(source := path.with_suffix(".owc"))
    owc_embed.export(source, path.parent, target="tflite")


def _write_export(path):
    _write_loss_model(source := path.with_suffix(".owc"))
    owc_embed.export(source, path)


FILE_WRITERS = {
    "link.toml": _create_text_writer("[transmitter]\nfft = 64\nqam = 16\n"),
    "message.txt": _create_text_writer("Hello, world.\n"),
    "room.toml": _create_text_writer("[access_points]\ncolumns = 2\nrows = 2\n[users]\ncount = 2\n"),
    "measurements.csv": _create_table_writer(_create_road_table),
    "rawPLdataset.csv": _create_table_writer(_create_road_table),
    "new.csv": _create_table_writer(lambda: _create_road_table().drop(columns="Path Loss")),
    "table.csv": _create_table_writer(lambda: _create_road_table().rename(columns={"Path Loss": "loss"})),
    "log.csv": _create_table_writer(
        lambda: owc_embed.simulate("fso", rows=ROW_COUNT).rename(columns={"RSSI (dBm)": "RSSI"})
    ),
    "pulses.csv": _create_table_writer(
        lambda: _create_numeric_table(128).assign(width=lambda frame: frame.std(axis=1))
    ),
    "typical.csv": _create_table_writer(lambda: _create_numeric_table(8)),
    "station.csv": _create_table_writer(
        lambda: _create_weather_table(
            air="Temperature (C)", sea="Air-Sea Difference (C)", dew="Dew Point (F)", wind="Spd_avg"
        )
    ),
    "hourly.csv": _create_table_writer(
        lambda: _create_weather_table(
            air="air_Temp",
            sea="air_water_delta",
            dew="dew_Point_Temp",
            bar="pressure",
            wind="wind_Speed_Avg",
            sight="visibility_nm",
        )
    ),
    "loss.owc": _write_loss_model,
    "trees.owc": _create_model_writer(trees=2, depth=2),
    "mlp.owc": _create_model_writer(hidden=4),
    "model.skops": lambda path: skops.io.dump(DecisionTreeRegressor().fit([[0], [1], [2]], [1, 3, 2]), path),
    "model.keras": _write_keras_model,
    "cnn.keras": _write_keras_model,
    "model.onnx": _write_onnx_model,
    "model.tflite": _write_tflite_model,
    "out": _write_export,
}
