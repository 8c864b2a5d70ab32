"""`prep run`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import AsJson


def run(
    config: Annotated[Path, typer.Argument(help="A TOML config; `prep init` writes one.")],
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="In place of model.path.")] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="PATH", help="In place of calibration.images: a folder or a list.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output folder.  [default: build/<config name>]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Prepare a model, check every stage, and write the toolkit's inputs."""
    from pipeline.commands import run as command
    from pipeline.config.read import read_config
    from pipeline.report import html
    from pipeline.report import run as report

    settings = read_config(config, model=model, images=images)
    finished = command.run(settings, config, out or Path("build", config.stem), html.write_report)
    (report.print_json if as_json else report.print_run)(finished)
