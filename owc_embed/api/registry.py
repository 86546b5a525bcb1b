"""The components and tasks. Entries name their code as "module:attribute", which is imported on first use."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from owc_embed.common.errors import create_choice_error

if TYPE_CHECKING:
    from owc_embed.tasks.protocol import Task


def import_object(reference: str) -> Any:
    """`reference` is "module:attribute", relative to the package."""
    return pkgutil.resolve_name(f"owc_embed.{reference}")


@dataclass(frozen=True)
class ComponentEntry:
    component: str  # the Component class
    default_name: str = "model"  # of an export whose source is not a file
    name_suffix: str = ""  # follows the file's name, where one file has several components
    model_kinds: tuple[str, ...] = ()  # the kinds of .owc file that it exports
    tables: tuple[str, ...] = ()  # a TOML file or a dict with one of these tables selects it
    codec: str | None = None  # the ModelCodec of its .owc files, unless `ir.model_file` has it
    predictor: str | None = None  # the function that creates its Predictor, for `predict`
    dependencies: Mapping[str, str] = field(default_factory=dict)  # functions from higher layers, by keyword

    def create_component(self) -> Any:
        functions = {keyword: _import_on_call(reference) for keyword, reference in self.dependencies.items()}
        return import_object(self.component)(**functions)


def _import_on_call(reference: str) -> Callable[..., Any]:
    return lambda *arguments: import_object(reference)(*arguments)


# By the `kind` that NAME.check.npz stores. The first entry that accepts a source exports it.
COMPONENTS = {
    "model": ComponentEntry(
        "components.model.component:ModelComponent",
        model_kinds=("forest", "graph"),
        predictor="components.model.prediction:create_predictor",
    ),
    "transmitter": ComponentEntry(
        "components.transmitter.component:TransmitterComponent",
        default_name="tx",
        tables=("transmitter",),
        dependencies={"attach_bias_rule": "tasks.dc_bias.rule:attach_bias_rule"},
    ),
    "receiver": ComponentEntry("components.receiver.component:ReceiverComponent", default_name="rx", name_suffix="_rx"),
    "allocator": ComponentEntry(
        "tasks.allocation.component:AllocatorComponent",
        model_kinds=("allocator",),
        tables=("room", "access_points", "beam", "users", "detector", "zero_forcing"),
        codec="tasks.allocation.codec:ALLOCATOR_CODEC",
        predictor="tasks.allocation.predictor:create_predictor",
    ),
}
DEFAULT_MODEL_COMPONENT = "model"  # for an estimator, or another library's model file
DEFAULT_TOML_COMPONENT = "transmitter"  # whose settings need no table header

# The Task class of each name that `simulate` and `train` accept.
TASKS = {
    "dc-bias": "tasks.dc_bias.task:DcBiasTask",
    "path-loss": "tasks.vehicular.path_loss_task:PathLossTask",
    "frequency-response": "tasks.vehicular.frequency_response_task:FrequencyResponseTask",
    "fso": "tasks.fso.task:FsoTask",
    "allocation": "tasks.allocation.task:AllocationTask",
}


def find_task_name(text: object) -> str | None:
    """Returns the key of TASKS that `text` spells, in any letter case and with _ for -."""
    name = text.strip().lower().replace("_", "-") if isinstance(text, str) else None
    return name if name in TASKS else None


def create_task(text: object) -> Task:
    if (name := find_task_name(text)) is None:
        raise create_choice_error("task", text, TASKS)
    return import_object(TASKS[name])()
