"""What the pipeline needs from a component: a kind of thing that can be exported."""

from typing import Any, Protocol

from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.pipeline.options import PipelineOptions
from owc_embed.pipeline.results import CpuCost, ExportResult, Latency, Report, Verification
from owc_embed.toolchain.executor import Executor, Program, TargetExecutor


class Verifier[Outcome: Verification](Protocol):
    """Checks and measures one C artifact. The pipeline builds the harness and supplies the executors."""

    artifact: Artifact[Any]

    def render_harness(self) -> Program:
        """Returns the artifact's sources, together with the C that its runner calls."""

    def verify_outputs(self, executor: Executor, cycle_budget: int | None, host_outcome: Outcome | None) -> Outcome:
        """Runs the test vectors, and raises VerificationError on a mismatch.

        The host runs first, on all vectors, with None for both other arguments. It may run in a child process, so the
        outcome must be picklable. A CPU then runs as many vectors as fit in about `cycle_budget` cycles.
        """

    def measure_cost(self, executor: TargetExecutor, cycle_budget: int) -> CpuCost:
        """Measures cycles and memory, after `verify_outputs` has passed on `executor`."""

    def measure_latency(self, executor: Executor) -> Latency:
        """Measures wall time on the host."""


class Component[Options: PipelineOptions, Spec](Protocol):
    """`Spec` is the component's validated input: the loaded source, and the options that apply to it."""

    metadata_type: type[ComponentMetadata]  # of its C artifacts, to load them from disk

    def load_spec(self, source: Any, options: Options) -> Spec:
        """Raises OwcError for a target or an option that does not apply to this component."""

    def generate_artifact(self, spec: Spec) -> Artifact[Any]:
        """Generates the files for the spec's target, in memory.

        The pipeline verifies C and Verilog. The component verifies a TFLite or ONNX file here, in its runtime.
        """

    def generate_self_test(self, spec: Spec, artifact: Artifact[Any]) -> dict[str, str]:
        """Returns NAME_self_test.h and NAME_self_test.c for a C `artifact`."""

    def create_verifier(self, artifact: Artifact[Any]) -> Verifier[Any]:
        """`artifact` is C, and may come from disk. Raises OwcError if its vectors are incomplete."""

    def format_report(self, result: ExportResult[Any, Any]) -> Report:
        """Describes the checks of a C, TFLite or ONNX export. The pipeline adds those that it runs itself."""
