"""owc-embed simulate, with a command for each task and one for link files."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from owc_embed.cli.simulate.allocation import simulate_allocation
from owc_embed.cli.simulate.dc_bias import simulate_dc_bias
from owc_embed.cli.simulate.fso import simulate_fso
from owc_embed.cli.simulate.link import simulate_link
from owc_embed.cli.simulate.vehicular import simulate_frequency_response, simulate_path_loss


class _SimulateGroup(TyperGroup):
    """Treats a first argument that is not a task's name as a link file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in ctx.help_option_names:
            name = args[0].lower().replace("_", "-")
            args = [name, *args[1:]] if name in self.commands else ["link", *args]
        return super().parse_args(ctx, args)


simulate = typer.Typer(
    cls=_SimulateGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    subcommand_metavar="TASK | LINK.toml",
    help="Generate a task's table of simulated data, or simulate a link file.",
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "dc-bias": simulate_dc_bias,
    "path-loss": simulate_path_loss,
    "frequency-response": simulate_frequency_response,
    "fso": simulate_fso,
    "allocation": simulate_allocation,
    "link": simulate_link,
}
for command_name, command in _COMMANDS.items():
    simulate.command(command_name, short_help=command.__doc__)(command)
