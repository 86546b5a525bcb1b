"""`simulate`: a task's table, or a link's error rates."""

import os
from typing import Any

from owc_embed.api.registry import TASKS, create_task, find_task_name
from owc_embed.common.errors import OwcError, format_suggestion
from owc_embed.ofdm.link import is_link


def simulate(source: Any, out: str | os.PathLike[str] | None = None, **options: Any) -> Any:
    """For a task's name, returns a simulated table as a DataFrame. For a link (a TOML file or a dict), its error rates.

    The `options` are those of the command, as in `simulate("dc-bias", "table.csv", rows=5000, qam=[16, 64])`.
    """
    if find_task_name(source):
        from owc_embed.tasks.simulation import run_simulation  # importing pandas is slow

        return run_simulation(create_task(source), out, options)
    if not is_link(source):
        text = str(source)[:200]
        hint = f"give a link file ending in .toml, or {', '.join(TASKS)}. {format_suggestion(text, TASKS)}"
        raise OwcError(f"Cannot simulate {text!r}: {hint.strip()}")

    from owc_embed.tasks.link.simulation import simulate_link

    return simulate_link(source, out, **options).model_dump()
