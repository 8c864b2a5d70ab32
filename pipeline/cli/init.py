"""The flags of `prep init`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from pipeline import limits
from pipeline.cli.commands import AsJson

_PRESET_HELP = (
    "The name of a task, such as yolox or classify, or imagenet.  [default: recognised from the outputs]"
)
_BOARD_HELP = "The board to prepare for, such as vim3l, vim4 or a733."


def _side(metavar: str, name: str) -> object:
    says = f"The {name} to run at.  [default: the model's own]"
    return typer.Option(min=1, max=limits.INPUT_SIDE, metavar=metavar, help=says)


def init(
    model: Annotated[Path, typer.Argument(help="An ONNX model.")],
    preset: Annotated[str | None, typer.Option(metavar="NAME", help=_PRESET_HELP)] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Calibration pictures: a folder, a list or a video.")
    ] = None,
    example: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="PHOTO INPUT.npy",
            help="Solve the preprocessing from a photo and the tensor that your own code made of it.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The config to write.  [default: <model name>.toml]"
        ),
    ] = None,
    height: Annotated[int | None, _side("H", "height")] = None,
    width: Annotated[int | None, _side("W", "width")] = None,
    board: Annotated[str, typer.Option(metavar="NAME", help=_BOARD_HELP)] = "vim3",
    as_json: AsJson = False,
) -> None:
    """Write a commented config that runs, with every guess marked as one."""
    from pipeline.calibration.find import pictures_in
    from pipeline.commands.init.propose import Request, board_named, propose
    from pipeline.config.template import as_toml, path_from
    from pipeline.graph.model_file import read_model
    from pipeline.output.staging import write_new_file
    from pipeline.report import init as report
    from pipeline.stages import load

    board = board_named(board)
    loaded = load.apply(read_model(model)).model
    output = output or Path(f"{model.stem}.toml")
    sides = {name: side for name, side in (("height", height), ("width", width)) if side}
    with ExitStack() as stack:
        pictures = stack.enter_context(pictures_in(images)) if images else []
        named = path_from(output, model), path_from(output, images) if images else None
        request = Request(*named, pictures, preset, sides, example, board)
        proposal = propose(loaded, request)
    write_new_file(output, as_toml(report.heading(model, board), proposal.tables).encode())
    if as_json:
        report.print_json(output, proposal)
    else:
        report.print_proposal(output, request, proposal)
