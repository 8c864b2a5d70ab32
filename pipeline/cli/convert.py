"""`prep convert`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import AsJson


def convert(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that `prep run` wrote.")],
    simulate: Annotated[
        bool,
        typer.Option("--simulate", help="Run the network and board/c on the vendor's simulator."),
    ] = False,
    no_compile: Annotated[
        bool, typer.Option("--no-compile", help="Stop after quantizing; for a VIM3L, this is all there is.")
    ] = False,
    hybrid: Annotated[
        bool, typer.Option("--hybrid", help="Run the manifest's int16_layers in int16, which is slower.")
    ] = False,
    also_old: Annotated[
        bool,
        typer.Option("--also-old", help="Also check the import in the acuitylite of PREP_ACUITY_OLD_PYTHON."),
    ] = False,
    time_limit: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="End acuitylite after this long.")
    ] = 3600,
    as_json: AsJson = False,
) -> None:
    """Import, quantize and compile with acuitylite, checking each step.

    PREP_ACUITY_PYTHON names acuitylite's interpreter; scripts/make_acuity_env.sh builds one. The .nb is a
    newer format than a stock VIM3 driver may take: the Khadas scripts in OUT are the way to such a board.
    """
    from pipeline.commands import convert as acuitylite
    from pipeline.report import console
    from pipeline.report.convert import show

    options = acuitylite.Options(not no_compile, simulate, hybrid, also_old, time_limit)
    result = acuitylite.convert(out, options)
    if as_json:
        console.print_json(result)
    else:
        show(result)
