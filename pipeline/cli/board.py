"""`prep board dims`, `prep board compare` and `prep board time`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.commands import AsJson

app = typer.Typer(
    help="Compare what the board says with the prepared model.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def dims(
    out: Annotated[Path, typer.Argument(help="The folder that `prep run` wrote, or an ONNX file.")],
    file: Annotated[
        Path, typer.Argument(help="A board log (- for standard input), .nb, nbg_meta.json or Acuity JSON.")
    ],
    as_json: AsJson = False,
) -> None:
    """Explain the sizes that the board or the toolkit lists."""
    from pipeline.board import readers
    from pipeline.board.dims import check_dims
    from pipeline.report import board, console

    try:
        is_piped = str(file) == "-"
        result = check_dims(
            out, readers.read_stream(sys.stdin.buffer, "standard input") if is_piped else readers.read(file)
        )
    except readers.UnknownFormat as error:
        result = check_dims(out, error.listing)
        if result.cause != "chip":
            raise
    result = replace(result, notes=(*_gate_notes(out), *result.notes))
    (console.print_json if as_json else board.print_dims)(result)
    raise typer.Exit(0 if result.cause == "match" else 1)


@app.command()
def compare(
    out: Annotated[Path, typer.Argument(help="The folder that `prep run` wrote.")],
    dumps: Annotated[
        list[Path],
        typer.Argument(
            help="The board's outputs for OUT/board/input0.bin, in any order: "
            ".txt, .tensor, .npy, raw .dat or .bin, or a folder of them."
        ),
    ],
    compiled: Annotated[
        Path | None,
        typer.Option(help="The .nb or nbg_meta.json that ran, for the scales of raw dumps.", metavar="FILE"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the board's outputs with the expected ones, and name the mistake."""
    from pipeline.board.compare import compare_dumps
    from pipeline.report import board, console

    result = compare_dumps(out, dumps, compiled)
    result = replace(result, notes=(*_gate_notes(out), *result.notes))
    (console.print_json if as_json else board.print_comparison)(result)
    raise typer.Exit(0 if result.cause == "match" else 1)


@app.command()
def time(
    out: Annotated[Path, typer.Argument(help="The folder that `prep run` wrote.")],
    log: Annotated[Path, typer.Argument(help="What `run_model --repeat` printed (- for standard input).")],
    as_json: AsJson = False,
) -> None:
    """Show the times that the board measured beside the prediction."""
    from pipeline.board import readers
    from pipeline.board.measured_time import compare_time
    from pipeline.errors import quoted
    from pipeline.report import board, console

    file, label = (sys.stdin.buffer, "standard input") if str(log) == "-" else (log.open("rb"), quoted(log))
    with file:
        result = compare_time(out, readers.read_log(file, label), label)
    (console.print_json if as_json else board.print_time)(replace(result, notes=_gate_notes(out)))


def _gate_notes(out: Path) -> tuple[str, ...]:
    from pipeline.output.folder import gate_warning
    from pipeline.output.manifest import read_manifest

    return gate_warning(out, read_manifest(out)) if out.is_dir() else ()
