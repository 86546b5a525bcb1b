"""Builds and runs artifacts in memory, below the public `export`."""

from dataclasses import replace

from owc_embed.components.model.component import ModelComponent
from owc_embed.components.model.runner import ModelRunner
from owc_embed.components.model.verifier import ModelVerifier
from owc_embed.components.options import ExportOptions
from owc_embed.pipeline.verification import verify_artifact
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executors import create_executor


def load_model_spec(model, name="m", **options):
    """`options` are keywords of `export`."""
    return ModelComponent().load_spec(model, ExportOptions.from_options({"name": name, **options}))


def generate_model_artifact(model, name="m", **options):
    return ModelComponent().generate_artifact(load_model_spec(model, name, **options))


def verify_model_on_host(artifact):
    return verify_artifact(ModelVerifier(artifact)).host.outcome


def create_host_runner(sources, compiler=None, flags=None):
    return ModelRunner(sources, HostExecutor(sources.render_harness(), find_host_compiler(compiler), flags))


def create_emulated_runner(sources, cpu, compiler, flags=(), entries=()):
    """`entries` are further functions to link."""
    program = sources.render_harness()
    program = replace(program, entry_points=(*program.entry_points, *entries))
    return ModelRunner(sources, create_executor(program, cpu, compiler, flags))
