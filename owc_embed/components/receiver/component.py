"""The component that exports a link's packet receiver."""

from dataclasses import dataclass
from typing import Any

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.options import ApplicableOptions, ExportOptions
from owc_embed.components.receiver.c_artifact import build_receiver_artifact
from owc_embed.components.receiver.metadata import ReceiverMetadata
from owc_embed.components.receiver.report import format_receiver_report
from owc_embed.components.receiver.self_test import generate_receiver_self_test
from owc_embed.components.receiver.verifier import ReceiverVerifier
from owc_embed.ofdm.link import LinkConfig, load_link
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.pipeline.results import ExportResult, Report

_APPLICABLE_OPTIONS: ApplicableOptions = {"c": ()}


@dataclass(frozen=True)
class ReceiverSpec:
    link: LinkConfig
    codegen: CodegenOptions


class ReceiverComponent:
    metadata_type: type[ComponentMetadata] = ReceiverMetadata

    def load_spec(self, source: Any, options: ExportOptions) -> ReceiverSpec:
        options.check_applicable("a receiver", _APPLICABLE_OPTIONS)
        return ReceiverSpec(load_link(source), options.to_codegen_options())

    def generate_artifact(self, spec: ReceiverSpec) -> Artifact[ReceiverMetadata]:
        return build_receiver_artifact(spec.link, spec.codegen)

    def generate_self_test(self, spec: ReceiverSpec, artifact: Artifact[ReceiverMetadata]) -> dict[str, str]:
        return generate_receiver_self_test(spec.link, artifact, spec.codegen)

    def create_verifier(self, artifact: Artifact[ReceiverMetadata]) -> ReceiverVerifier:
        return ReceiverVerifier(artifact)

    def format_report(self, result: ExportResult[Any, Any]) -> Report:
        return format_receiver_report(result)
