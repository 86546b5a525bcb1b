"""The options and the progress bar of every command that runs in parallel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Jobs = Annotated[int | None, typer.Option(help="Number of worker processes. Default: one per core.")]
Scheduler = Annotated[str | None, typer.Option(help="Address of a Dask scheduler to run on.")]


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a callback that draws a progress bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda title, done, total: bar.update(task, description=title, completed=done, total=total)
