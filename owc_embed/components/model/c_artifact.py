"""Builds a model's C artifact: the sources, and the test vectors that verify them."""

from owc_embed.backends.c.forest.generate import generate_forest_c
from owc_embed.backends.c.graph.generate import describe_graph, find_public_integer_tensors, generate_graph_c
from owc_embed.common.errors import OwcError, format_option
from owc_embed.components.model.forest_vectors import prepare_forest
from owc_embed.components.model.interface_vectors import add_interface_vectors
from owc_embed.components.model.metadata import ModelMetadata
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.vectors import append_rejected_vectors
from owc_embed.ir.forest import Forest
from owc_embed.passes.flow import optimize_integer_graph
from owc_embed.passes.plan_memory import plan_memory
from owc_embed.pipeline.artifact import Artifact


def build_model_artifact(spec: ModelSpec) -> Artifact[ModelMetadata]:
    model = spec.imported.model
    return _build_forest_artifact(spec, model) if isinstance(model, Forest) else _build_graph_artifact(spec)


def _build_forest_artifact(spec: ModelSpec, forest: Forest) -> Artifact[ModelMetadata]:
    if spec.quantization.dtype:
        raise OwcError(f"{format_option('quantize')} does not apply to trees, which always run in integers.")
    codegen = spec.codegen
    prepared = prepare_forest(spec.imported, spec.user_rows, spec.tolerance, exact=spec.engine == "owc")
    if spec.engine == "m2cgen":
        from owc_embed.backends.c.forest.m2cgen_engine import generate_m2cgen_c

        code = generate_m2cgen_c(forest, prepared.integer.ranked, codegen)
    else:
        code = generate_forest_c(prepared.integer, codegen)
    metadata = ModelMetadata(
        **prepared.metadata.to_dict(), summary=code.summary, host_optimisation="-O0" if code.is_long else "-O2"
    )
    vectors = append_rejected_vectors(forest.signature, prepared.vectors)
    artifact = Artifact(codegen.name, "model", codegen.cpu.name, code.files, metadata, vectors)
    return add_interface_vectors(artifact, forest.signature)


def _build_graph_artifact(spec: ModelSpec) -> Artifact[ModelMetadata]:
    if spec.engine != "owc":
        raise OwcError(f"{format_option('engine', spec.engine)} applies to tree models only.")
    codegen = spec.codegen
    prepared = spec.prepared_graph
    graph = prepared.graph
    metadata = ModelMetadata(
        **prepared.metadata.to_dict(), summary=describe_graph(graph, prepared.real), host_optimisation="-O2"
    )
    integer_tensors = None
    if tensor_ids := find_public_integer_tensors(graph):
        input_tensor, output_tensor = (graph.tensors[tensor_id] for tensor_id in tensor_ids)
        integer_tensors = (input_tensor, output_tensor)
        integer_call = (input_tensor.dtype, int(input_tensor.size), int(output_tensor.size))
        metadata = metadata.model_copy(update={"integer_call": integer_call})
    sources = generate_graph_c(optimize_integer_graph(graph), codegen, prepared.real, plan_memory, graph)
    vectors = append_rejected_vectors(graph.signature, prepared.vectors)
    artifact = Artifact(codegen.name, "model", codegen.cpu.name, sources, metadata, vectors)
    return add_interface_vectors(artifact, graph.signature, integer_tensors)
