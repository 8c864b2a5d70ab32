"""The flags of `prep plan`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.commands import AsJson, ConfigFile, ImagesInstead, ModelInstead
from pipeline.errors import CheckFailed, Refused, quoted


def _rate(value: float) -> float:
    if not (math.isfinite(value) and value > 0):
        raise typer.BadParameter(f"{value:g} is no frame rate; give a number over 0, such as 30")
    return value


def plan(
    config: ConfigFile,
    fps: Annotated[float, typer.Option(metavar="N", callback=_rate, help="The frames a second to reach.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The config to write, with a page beside it.  [default: <config>_<N>fps.toml]",
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Judge by AP or top-1 on these labels, as `prep eval` reads them."),
    ] = None,
    model: ModelInstead = None,
    images: ImagesInstead = None,
    as_json: AsJson = False,
) -> None:
    """Trade accuracy for time, and write the most accurate config that reaches a frame rate."""
    from pipeline import progress
    from pipeline.commands.plan import flow
    from pipeline.commands.plan.trades import Given
    from pipeline.config.read import config_text
    from pipeline.report import plan as report
    from pipeline.report import plan_page

    given = Given(config, config_text(config), model, images)
    output = output or config.with_name(f"{config.stem}_{fps:g}fps.toml")
    flow.require_free(output, given)
    if (page := output.with_suffix(".html")) == output:
        raise Refused(f"{quoted(output)} is the name of the plan's page; give -o a name that ends in .toml")
    plan_page.require_replaceable(page)
    with progress.brief():
        found = flow.plan(given, fps, labels)
    if found.chosen:
        flow.write_config(found, output, report.heading(found))
    plan_page.write_page(found, output, page)
    (report.print_json if as_json else report.show)(found, output, page)
    if not found.chosen:
        raise CheckFailed(report.out_of_reach(found))
