"""`prep probe`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline import limits
from pipeline.cli.options import AsJson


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
