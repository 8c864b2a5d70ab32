"""`prep inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import AsJson
from pipeline.errors import Refused, printable, quoted

_TOOLKIT_FILES = (".nb", ".json", ".quantize", ".yml", ".yaml", ".log", ".txt")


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

    if file.is_dir():
        raise Refused(f"{quoted(file)} is a folder; give a file, such as {quoted(file / 'model.onnx')}")
    if file.suffix.lower() in _TOOLKIT_FILES:
        listing = readers.read(file)
        if as_json:
            ports = {"inputs": listing.inputs, "outputs": listing.outputs}
            console.print_json({"file": printable(file), **vars(listing), **ports})
        else:
            report.print_listing(file, listing)
        return
    found = inspect_model(read_model(file))
    if as_json:
        console.print_json({"file": printable(file), "kind": "onnx", **vars(found)})
    else:
        report.print_model(file, found)
