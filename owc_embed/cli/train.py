"""owc-embed train"""

import json
from pathlib import Path
from typing import Annotated

import typer

from owc_embed.api.registry import TASKS, create_task
from owc_embed.cli.build_options import CPU_NAMES, Force
from owc_embed.cli.table_options import Decimal, Encoding, HeaderLine, Missing, Sheet, TablePath
from owc_embed.cli.work_options import Jobs, Scheduler, show_progress


def train(
    table: TablePath,
    predict: Annotated[
        list[str] | None, typer.Option(help="The column to predict, or several with commas between.")
    ] = None,
    features: Annotated[
        list[str] | None, typer.Option(help="The columns to predict from, with commas between. Default: all usable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The model file to write, NAME.owc. Without it, only report.")
    ] = None,
    task: Annotated[str | None, typer.Option(help=f"A published task: {', '.join(TASKS)}.")] = None,
    miss_rate: Annotated[
        float | None, typer.Option(help="dc-bias: the fraction of blocks that may miss their BER. Default: 0.01.")
    ] = None,
    iterations: Annotated[
        int | None,
        typer.Option(help="allocation: solver iterations after the initial allocation. Default: 0; dual: 6."),
    ] = None,
    classify: Annotated[bool, typer.Option("--classify", help="Treat a numeric target as classes.")] = False,
    categorical: Annotated[
        list[str] | None, typer.Option(help="Columns that hold categories although they look like numbers.")
    ] = None,
    not_missing: Annotated[
        list[float] | None,
        typer.Option(help="A number that is data, although it looks like a missing-value code. Can be repeated."),
    ] = None,
    target_scale: Annotated[
        str | None,
        typer.Option(help="linear, log, or auto (the default): log for a positive target that spans decades."),
    ] = None,
    test_fraction: Annotated[
        float | None,
        typer.Option(help="The fraction of rows held out to measure the error. Default: 0.2, or the task's."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="Which rows to hold out: random, time (the latest) or group.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="The column of times, or Date,Clock. Default: the first found.")
    ] = None,
    group: Annotated[
        list[str] | None, typer.Option(help="Columns that define groups of rows to hold out together.")
    ] = None,
    gap: Annotated[float | None, typer.Option(help="A gap of more than this many seconds starts a new group.")] = None,
    bounds: Annotated[
        float | None, typer.Option(help="Add lower and upper bounds with this coverage, such as 0.9.")
    ] = None,
    cpu: Annotated[
        str | None, typer.Option(help=f"The CPU that a budget is for: {CPU_NAMES}. Default: the first.")
    ] = None,
    flash: Annotated[str | None, typer.Option(help="Budget: maximum flash, such as 24k.")] = None,
    cycles: Annotated[str | None, typer.Option(help="Budget: maximum cycles for one prediction.")] = None,
    ram: Annotated[str | None, typer.Option(help="Budget: maximum RAM, stack included.")] = None,
    zoo: Annotated[str | None, typer.Option(help="Models to compare: quick (the default), full, or a list.")] = None,
    select_features: Annotated[
        bool | None,
        typer.Option(
            "--select-features/--keep-features",
            help="Drop features that do not help. Default: when comparing models, unless --features names them.",
        ),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="The HTML report. Default: NAME.html beside the model.")] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no HTML report.")] = False,
    model: Annotated[
        str | None,
        typer.Option(
            help="Fit this model without comparing others: boosting, gradient-boosting, forest, extra-trees, tree, "
            "linear, ridge, lasso, elastic-net, huber, quadratic, cubic, svr, kernel-ridge, knn, mlp, rbf or cnn. "
            "dc-bias: linear or forest. path-loss and frequency-response: also lambertian, exponential or two-term. "
            "fso: also squares. allocation: compact, cnn or dual."
        ),
    ] = None,
    trees: Annotated[int | None, typer.Option(help="Number of trees; in boosting, for each output.")] = None,
    leaves: Annotated[int | None, typer.Option(help="Maximum leaves in a tree.")] = None,
    depth: Annotated[int | None, typer.Option(help="Maximum depth of a tree.")] = None,
    min_leaf: Annotated[int | None, typer.Option(help="Minimum rows in a tree's leaf.")] = None,
    neighbours: Annotated[int | None, typer.Option(help="knn: the number of rows averaged.")] = None,
    penalty: Annotated[
        float | None, typer.Option(help="Regularisation strength; a larger value gives a smoother model.")
    ] = None,
    width: Annotated[float | None, typer.Option(help="rbf, svr, kernel-ridge: the width of the Gaussians.")] = None,
    hidden: Annotated[str | None, typer.Option(help="mlp, cnn: the widths of the dense layers, such as 32,32.")] = None,
    centres: Annotated[
        int | None, typer.Option(help="rbf: the number of Gaussians. knn, svr, kernel-ridge: maximum rows stored.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(help="cnn: the input shape, channels last: 64x2, or 10x16x2 for an image.")
    ] = None,
    filters: Annotated[str | None, typer.Option(help="cnn: the filters of each convolution, such as 8,16.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Networks: maximum number of epochs.")] = None,
    seed: Annotated[int, typer.Option(help="Random seed of the split and the model.")] = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    missing: Missing = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Find the best compact model for a table, report its held-out error, and save it."""
    from owc_embed.api.train import train as train_model
    from owc_embed.training.reports.summary import format_table_summary, print_training_summary

    with show_progress() as progress:
        trained = train_model(
            table,
            predict or None,
            features or None,
            out,
            task=task,
            split=split,
            time=time,
            group=group or None,
            gap=gap,
            bounds=bounds,
            cpu=cpu,
            flash=flash,
            cycles=cycles,
            ram=ram,
            miss_rate=miss_rate,
            iterations=iterations,
            model=model,
            zoo=zoo,
            select_features=select_features,
            report=not no_report and (report or True),
            min_leaf=min_leaf,
            neighbours=neighbours,
            penalty=penalty,
            width=width,
            trees=trees,
            leaves=leaves,
            depth=depth,
            hidden=hidden,
            centres=centres,
            shape=shape,
            filters=filters,
            epochs=epochs,
            classify=classify or None,
            categorical=categorical or None,
            not_missing=not_missing or None,
            target_scale=target_scale,
            test_fraction=test_fraction,
            seed=seed,
            force=force,
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            header_line=header_line,
            missing=missing or (),
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    if as_json:
        typer.echo(json.dumps(trained.summary))
    else:
        format_summary = format_table_summary if task is None else create_task(task).format_summary
        print_training_summary(trained.summary, format_summary)
