"""Runs tensor graphs through the generated C."""

import numpy as np

from owc_embed.backends.c.graph.generate import find_public_integer_tensors, generate_graph_c
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.model.runner import ModelSources
from owc_embed.cpus import DEFAULT_CPU, find_cpu
from owc_embed.passes.plan_memory import plan_memory
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.host import load_library
from tests.artifacts import (
    create_emulated_runner,
    create_host_runner,
)


def generate_sources(graph, cpu=None, real="float", for_speed=True):
    options = CodegenOptions("net", find_cpu(cpu) if cpu else DEFAULT_CPU, "speed" if for_speed else "size")
    files = generate_graph_c(graph, options, real, plan_memory)
    signature = graph.signature
    return ModelSources("net", files, len(signature.inputs), len(signature.outputs), bool(signature.labels))


def load_emulator(graph, cpu, real="float", for_speed=True, compiler=None, entries=()):
    target_cpu = find_cpu(cpu)
    return create_emulated_runner(
        generate_sources(graph, cpu, real, for_speed), target_cpu, cross_compiler(target_cpu, compiler), entries=entries
    )


def run_c(graph, rows, cpu=None, real="float", for_speed=True, compiler=None):
    """Returns NAME_predict's outputs, on the emulated CPU named `cpu` or, if that is None, on the host."""
    rows = np.asarray(rows, np.float32).reshape(len(rows), -1)
    if cpu:
        return load_emulator(graph, cpu, real, for_speed, compiler).run(rows).outputs
    return create_host_runner(generate_sources(graph, None, real, for_speed), compiler).run(rows).outputs


def run_c_integers(graph, q, cpu=None, for_speed=True, compiler=None):
    """Returns the outputs of NAME_predict_int8 or NAME_predict_int16. In the emulator, the buffers are misaligned."""
    source, result = (graph.tensors[tensor_id] for tensor_id in find_public_integer_tensors(graph))
    function = f"net_predict_{source.dtype}"
    rows = np.ascontiguousarray(q, source.dtype).reshape(len(q), -1)
    outputs = np.zeros((len(rows), result.size), result.dtype)
    if cpu:
        model = load_emulator(graph, cpu, for_speed=for_speed, compiler=compiler, entries=[function])
        x, y = (model.executor.core.allocate(array[0].tobytes(), array.itemsize) for array in (rows, outputs))
        work = model.executor.core.allocate(b"\xa5" * model.work_size)
        for row, output in zip(rows, outputs, strict=True):
            model.executor.core.write(x, row.tobytes())
            model.executor.core.call(function, x, y, work)
            output[:] = np.frombuffer(model.executor.core.read(y, output.nbytes), output.dtype)
        return outputs
    declarations = f"void {function}(void *, void *, void *); uint32_t owc_harness_work_size(void);"
    sources = generate_sources(graph, for_speed=for_speed).render_harness().sources
    library = load_library(sources, declarations, find_host_compiler(compiler))
    work = library.ffi.new("char[]", b"\xa5" * library.lib.owc_harness_work_size())
    for row, output in zip(rows, outputs, strict=True):
        getattr(library.lib, function)(library.ffi.from_buffer(row), library.ffi.from_buffer(output), work)
    return outputs
