"""`prep init`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import AsJson
from pipeline.errors import printable, quoted

_PRESET_HELP = (
    "The name of a task, such as yolox or classify, or imagenet.  [default: recognised from the outputs]"
)


def init(
    model: Annotated[Path, typer.Argument(help="An ONNX model.")],
    preset: Annotated[str | None, typer.Option(metavar="NAME", help=_PRESET_HELP)] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Calibration pictures: a folder or a list.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The config to write.  [default: <model name>.toml]"
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented config that runs, with every guess marked as one."""
    from pipeline.commands.init import propose
    from pipeline.config.template import as_toml, path_from
    from pipeline.graph.model_file import read_model
    from pipeline.output.staging import write_new_file
    from pipeline.pictures.calibration.find import find_pictures
    from pipeline.report import console
    from pipeline.report.wording import command
    from pipeline.stages import load

    loaded = load.apply(read_model(model)).model
    output = output or Path(f"{model.stem}.toml")
    if images:
        find_pictures(images)
    proposal = propose(
        loaded, path_from(output, model), path_from(output, images) if images else None, preset
    )
    heading = [
        f"Prepares {quoted(model.name)} for a VIM3. Paths are relative to this file.",
        "A model's file does not say how it was trained, and no check can see a wrong guess at that:",
        "compare each line marked as a guess with the training code.",
    ]
    write_new_file(output, as_toml(heading, proposal.tables).encode())
    guesses = {name: key.value for name, key in proposal.guesses.items()}
    following = command("prep run", output)
    if as_json:
        console.print_json(
            {"file": printable(output), "preset": proposal.preset, "guesses": guesses, "next": [following]}
        )
        return
    origin = "as asked" if preset else "recognised from the outputs"
    console.say(
        f"Wrote {output}, "
        + (
            f"with the preset {proposal.preset}, {origin}."
            if proposal.preset
            else "with no preset: the model was not recognised."
        )
    )
    if guesses:
        console.say("\nThese are guesses. Compare them with the training code, since no check can:", "yellow")
        for name, value in guesses.items():
            console.say(f"  {name} = {value}")
    if not images:
        console.say("\nThe toolkit's scripts need pictures: add --images to the next command.")
    console.say(f"\nNext:\n  {following}")
