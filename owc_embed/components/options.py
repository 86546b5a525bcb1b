"""The options of `export`, and the declaration of those that apply to a component."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from owc_embed.backends.c.options import CodegenOptions, OptimizationGoal
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import IgnoreCase, Integer, Number
from owc_embed.cpus import DEFAULT_CPU, Cpu, find_cpu
from owc_embed.ir.contract import DEFAULT_TOLERANCE, FLOAT32_ROUNDING
from owc_embed.pipeline.options import PipelineOptions, Target
from owc_embed.pipeline.packaging.boards import find_board

# For each target that a component supports, the options that it reads, besides the common ones.
type ApplicableOptions = Mapping[Target, Collection[str]]

_COMMON_OPTIONS = {*PipelineOptions.model_fields, "component", "cpu", "optimize", "trust"}
_PACKAGE_PARTS = {"esp-idf": "esp32-c3", "pico-sdk": "rp2040"}  # neither SDK supports DEFAULT_CPU
_MAX_INPUT_BITS = 24  # float32 holds no wider integer exactly
_MAX_MULTIPLIERS = 256
_LossLimit = Annotated[float, Field(gt=0, allow_inf_nan=True), *get_args(Number)[1:]]  # a Number that may be infinite


class ExportOptions(PipelineOptions):
    """None in `cpu`, `optimize` or `quantize` selects the default of the model's budget, if it has one."""

    component: Annotated[Literal["transmitter", "receiver"] | None, IgnoreCase] = None  # of a link
    cpu: str | None = None
    optimize: Annotated[OptimizationGoal | None, IgnoreCase] = None
    trust: bool = False
    rows: Any = None
    quantize: Annotated[Literal["int8", "int16", "none"] | None, IgnoreCase] = None
    max_loss: _LossLimit | None = Field(None, description="a number above 0")
    tolerance: Number = Field(DEFAULT_TOLERANCE, ge=FLOAT32_ROUNDING, le=0.05)
    engine: Annotated[Literal["owc", "m2cgen"], IgnoreCase] = "owc"
    input_bits: Annotated[Integer, Field(ge=1, le=_MAX_INPUT_BITS)] | None = None
    signed_inputs: bool = False
    multipliers: Annotated[Integer, Field(ge=1, le=_MAX_MULTIPLIERS)] | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.signed_inputs and self.input_bits is None:
            raise OwcError(f"{format_option('signed_inputs')} needs {format_option('input_bits')}.")
        if self.target == "tflite" and self.quantize == "int16":
            raise OwcError(f"A TFLite export is int8, so {format_option('quantize', 'int16')} does not apply.")
        return self

    def check_applicable(self, subject: str, applicable: ApplicableOptions) -> None:
        """Raises OwcError for a target, or a non-default option, that `subject` ("a transmitter") does not have."""
        target_option = format_option("target", self.target)
        if self.target not in applicable:
            raise OwcError(f"{target_option} does not apply to {subject}. Its targets are {', '.join(applicable)}.")
        for name in type(self).model_fields:
            if name in _COMMON_OPTIONS or name in applicable[self.target] or self._is_default(name):
                continue
            if targets := [target for target, names in applicable.items() if name in names]:
                raise OwcError(
                    f"{format_option(name)} does not apply with {target_option}. "
                    f"For {subject}, it applies to these targets: {', '.join(targets)}."
                )
            raise OwcError(f"{format_option(name)} does not apply to {subject}.")

    def to_codegen_options(
        self, default_cpu: Cpu = DEFAULT_CPU, default_goal: OptimizationGoal = "speed"
    ) -> CodegenOptions:
        """The CPU is `cpu`, or else that of `board`, or else `default_cpu` unless the SDK of `package` lacks it."""
        if self.board:
            default_cpu = find_board(self.board).cpu
        elif self.package in _PACKAGE_PARTS and default_cpu == DEFAULT_CPU:
            default_cpu = find_cpu(_PACKAGE_PARTS[self.package])
        cpu = default_cpu if self.cpu is None else find_cpu(self.cpu)
        return CodegenOptions(self.name, cpu, self.optimize or default_goal)

    def _is_default(self, name: str) -> bool:
        value = getattr(self, name)
        default = type(self).model_fields[name].default
        if name == "quantize" and value == "none":
            return True
        return value is None if default is None else value == default
