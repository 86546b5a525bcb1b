"""The component that exports a link's transmitter."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError
from owc_embed.components.options import ApplicableOptions, ExportOptions
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact
from owc_embed.components.transmitter.metadata import TransmitterMetadata
from owc_embed.components.transmitter.report import format_transmitter_report
from owc_embed.components.transmitter.self_test import generate_transmitter_self_test
from owc_embed.components.transmitter.verifier import TransmitterVerifier
from owc_embed.ofdm.adaptive.request import BiasRequest
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.pipeline.options import Target
from owc_embed.pipeline.results import ExportResult, Report

# Returns the configuration with the rule that the request names. A model's path is relative to the directory.
type BiasRuleProvider = Callable[[TransmitterConfig, BiasRequest, Path], TransmitterConfig]

_APPLICABLE_OPTIONS: ApplicableOptions = {"c": (), "verilog": ()}


@dataclass(frozen=True)
class TransmitterSpec:
    config: TransmitterConfig
    codegen: CodegenOptions
    target: Target = "c"
    packet_format: PacketFormat | None = None


class TransmitterComponent:
    metadata_type: type[ComponentMetadata] = TransmitterMetadata

    def __init__(self, attach_bias_rule: BiasRuleProvider) -> None:
        self._attach_bias_rule = attach_bias_rule

    def load_config(self, source: Any) -> TransmitterConfig:
        """Loads a link file or a dict of settings, with the bias rule if it requests one."""
        link = load_link(source)
        config = link.transmitter
        if config.bias_request is None or config.bias_rule:
            return config
        return self._attach_bias_rule(config, config.bias_request, link.directory)

    def load_spec(self, source: Any, options: ExportOptions) -> TransmitterSpec:
        options.check_applicable("a transmitter", _APPLICABLE_OPTIONS)
        codegen = options.to_codegen_options()
        link = load_link(source)
        packet_format = PacketFormat.from_link(link) if link.packet else None
        if packet_format and options.target == "verilog":
            raise OwcError(
                "The Verilog transmitter sends only raw symbols, so it cannot implement the link's [packet] table. "
                "Export C, or remove [packet]."
            )
        return TransmitterSpec(self.load_config(link), codegen, options.target, packet_format)

    def generate_artifact(self, spec: TransmitterSpec) -> Artifact[Any]:
        if spec.target == "verilog":
            from owc_embed.components.transmitter.verilog_artifact import (
                build_transmitter_verilog_artifact,  # needs amaranth
            )

            return build_transmitter_verilog_artifact(spec.config, spec.codegen.name)
        return build_transmitter_artifact(spec.config, spec.codegen, spec.packet_format)

    def generate_self_test(self, spec: TransmitterSpec, artifact: Artifact[TransmitterMetadata]) -> dict[str, str]:
        return generate_transmitter_self_test(spec.config, artifact, spec.codegen, spec.packet_format)

    def create_verifier(self, artifact: Artifact[TransmitterMetadata]) -> TransmitterVerifier:
        return TransmitterVerifier(artifact)

    def format_report(self, result: ExportResult[Any, Any]) -> Report:
        return format_transmitter_report(result)
