"""The component that exports forests and tensor graphs."""

from typing import Any

from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.export_defaults import read_export_defaults
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.metadata import ModelMetadata
from owc_embed.components.model.report import format_model_report
from owc_embed.components.model.rows import encode_model_rows
from owc_embed.components.model.self_test import generate_model_self_test
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.verifier import ModelVerifier
from owc_embed.components.options import ApplicableOptions, ExportOptions
from owc_embed.ir.forest import Forest
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.pipeline.results import ExportResult, Report

_APPLICABLE_OPTIONS: ApplicableOptions = {
    "c": {"rows", "tolerance", "quantize", "max_loss", "engine"},
    "verilog": {"rows", "tolerance", "quantize", "max_loss", "input_bits", "signed_inputs", "multipliers"},
    "tflite": {"rows", "tolerance", "quantize", "max_loss"},
    "onnx": {"rows", "tolerance"},
}


class ModelComponent:
    metadata_type: type[ComponentMetadata] = ModelMetadata

    def load_spec(self, source: Any, options: ExportOptions) -> ModelSpec:
        """`source` is an estimator, a SavedModel, or the path of another library's model file."""
        options.check_applicable("a model", _APPLICABLE_OPTIONS)
        defaults = read_export_defaults(source)
        codegen = options.to_codegen_options(defaults.cpu, defaults.optimize)
        imported = open_model(source, options.trust)
        return ModelSpec(
            imported,
            codegen,
            encode_model_rows(imported.model, options.rows),
            options.tolerance,
            defaults.resolve_quantization(options),
            options.engine,
            options.target,
            options.input_bits,
            options.signed_inputs,
            options.multipliers,
        )

    def generate_artifact(self, spec: ModelSpec) -> Artifact[Any]:
        """Each target other than C imports its optional libraries on use."""
        name = spec.codegen.name
        match spec.target:
            case "c":
                return build_model_artifact(spec)
            case "verilog":
                return _build_verilog_artifact(spec)
            case "tflite":
                from owc_embed.components.model.tflite_artifact import build_tflite_artifact

                return build_tflite_artifact(spec.imported, spec.user_rows, name, spec.quantization.max_loss)
            case "onnx":
                from owc_embed.components.model.onnx_artifact import build_onnx_artifact

                return build_onnx_artifact(spec.imported, spec.user_rows, name, spec.tolerance)

    def generate_self_test(self, spec: ModelSpec, artifact: Artifact[ModelMetadata]) -> dict[str, str]:
        return generate_model_self_test(spec, artifact)

    def create_verifier(self, artifact: Artifact[ModelMetadata]) -> ModelVerifier:
        return ModelVerifier(artifact)

    def format_report(self, result: ExportResult[Any, Any]) -> Report:
        return format_model_report(result)


def _build_verilog_artifact(spec: ModelSpec) -> Artifact[Any]:
    from owc_embed.components.model.verilog.forest import build_forest_verilog_artifact
    from owc_embed.components.model.verilog.network import build_network_verilog_artifact

    build_artifact = (
        build_forest_verilog_artifact if isinstance(spec.imported.model, Forest) else build_network_verilog_artifact
    )
    return build_artifact(spec)
