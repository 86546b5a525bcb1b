"""The export options that the pipeline itself reads. `components.options` adds those of the components."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import IgnoreCase, Schema

type Target = Literal["c", "verilog", "tflite", "onnx"]


class PipelineOptions(Schema):
    name: str = "model"
    target: Annotated[Literal["c", "verilog", "tflite", "onnx"], IgnoreCase] = "c"
    package: Annotated[Literal["arduino", "zephyr", "esp-idf", "pico-sdk"] | None, IgnoreCase] = None
    board: Annotated[str | None, IgnoreCase] = None
    force: bool = False
    compiler: str | None = None
    cross_compiler: str | None = None

    @model_validator(mode="after")
    def _check_project_options(self) -> Self:
        if self.target != "c" and (self.package or self.board):
            option = format_option("package" if self.package else "board")
            raise OwcError(f"{option} applies only with {format_option('target', 'c')}.")
        return self
