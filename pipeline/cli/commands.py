"""The flags of `prep run`, `inspect`, `probe` and `convert`. `pipeline/commands` does their work."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pipeline import limits
from pipeline.cli.startup import lasting_objects
from pipeline.errors import Refused, printable, quoted
from pipeline.output import paths

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ConfigFile = Annotated[Path, typer.Argument(help="A TOML config; `prep init` writes one.")]
ModelInstead = Annotated[Path | None, typer.Option(metavar="FILE", help="In place of model.path.")]
ImagesInstead = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="In place of calibration.images: a folder, a list or a video."),
]

_TOOLKIT_FILES = (".nb", ".json", ".quantize", ".yml", ".yaml", ".log", ".txt")


def run(
    config: ConfigFile,
    model: ModelInstead = None,
    images: ImagesInstead = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output folder.  [default: build/<config name>]")
    ] = None,
    as_json: AsJson = False,
    verbose: Annotated[
        bool,
        typer.Option("--verbose", help="Also print each stage's details, every score, and advice on speed."),
    ] = False,
) -> None:
    """Prepare a model, check every stage, and write the toolkit's inputs."""
    with lasting_objects():
        from pipeline import progress
        from pipeline.commands import run as command
        from pipeline.config.read import read_config
        from pipeline.report import html
        from pipeline.report import run as report

    show = report.print_json if as_json else partial(report.print_run, verbose=verbose)
    settings = read_config(config, model=model, images=images)
    try:
        with nullcontext() if verbose else progress.brief():
            finished = command.run(settings, config, out or Path("build", config.stem), html.write_report)
    except command.GateFailed as failure:
        show(failure.finished)
        raise
    show(finished)


def inspect(
    file: Annotated[
        Path, typer.Argument(help="An ONNX model, a .nb, nbg_meta.json, Acuity's JSON or .quantize.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show a model's shapes, layout, cost and risks, or the tensors of a toolkit's file."""
    from pipeline.board import readers
    from pipeline.commands.inspect import inspect_model
    from pipeline.graph.model_file import read_model
    from pipeline.report import console
    from pipeline.report import inspect as report
    from pipeline.targets.boards import chip_name

    if file.is_dir():
        raise Refused(f"{quoted(file)} is a folder; give a file, such as {quoted(file / paths.MODEL)}")
    if file.suffix.lower() in _TOOLKIT_FILES:
        listing = readers.read(file)
        if as_json:
            ports = {"inputs": listing.inputs, "outputs": listing.outputs}
            named = {"chip_name": listing.chip and chip_name(listing.chip)}
            console.print_json({"file": printable(file), **vars(listing), **named, **ports})
        else:
            report.print_listing(file, listing)
        return
    found = inspect_model(read_model(file))
    if as_json:
        console.print_json({"file": printable(file), "kind": "onnx", **vars(found)})
    else:
        report.print_model(file, found)


def probe(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")],
    height: Annotated[int, typer.Option(min=2, max=limits.INPUT_SIDE, metavar="H")] = 224,
    width: Annotated[int, typer.Option(min=2, max=limits.INPUT_SIDE, metavar="W")] = 224,
    as_json: AsJson = False,
) -> None:
    """Write a one-Conv model: the smallest thing to try a toolchain and a board with."""
    from pipeline.commands.probe import probe_model
    from pipeline.output.describe import describe
    from pipeline.output.staging import write_new_file
    from pipeline.report import console
    from pipeline.report.run import print_ports
    from pipeline.report.wording import command

    model = probe_model(height, width)
    write_new_file(output, model.SerializeToString())
    inputs, outputs = describe(model)
    if as_json:
        console.print_json({"file": output, "inputs": inputs, "outputs": outputs})
        return
    print_ports(inputs, outputs)
    console.say(f"\nWrote {output}. Next:\n  {command('prep init', output)}")


def convert(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that `prep run` wrote.")],
    simulate: Annotated[
        bool,
        typer.Option("--simulate", help="Run the network and board/c on the vendor's simulator."),
    ] = False,
    no_compile: Annotated[bool, typer.Option("--no-compile", help="Stop after quantizing.")] = False,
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

    PREP_ACUITY_PYTHON names acuitylite's interpreter; scripts/make_acuity_env.sh builds one. The .nb may
    have a newer format than the board's driver takes, and the result says so. OUT's own routes are the way there.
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
