"""The commands. Each imports what it needs when it runs, so that `prep --help` loads no heavy library."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from pipeline import __version__
from pipeline.cli import board, commands, init, plan, results
from pipeline.cli.startup import start_quickly
from pipeline.errors import CheckFailed, Refused, quoted

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(commands.run)
app.command()(init.init)
app.command()(plan.plan)
app.command("try")(results.try_pictures)
app.command("eval")(results.evaluate)
app.command()(commands.inspect)
app.command()(commands.probe)
app.command()(commands.convert)
app.add_typer(board.app, name="board")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"prep {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Get an ONNX vision model onto the NPU of a Khadas VIM3, verified at every step.

    Exit status: 0 all holds, 1 a check failed, 2 the input was refused.
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a kill cleans up as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a letter of a user's name
    start_quickly()
    try:
        app(prog_name="prep")
    except CheckFailed as error:
        _leave(f"check failed: {error}", 1)
    except Refused as error:
        _leave(f"error: {error}", 2)
    except OSError as error:
        where = f"{quoted(error.filename)}: " if error.filename else ""
        _leave(f"error: {where}{error.strerror or error}", 2)
    except MemoryError:
        _leave("error: out of memory; use a smaller input size", 2)
    except Exception as error:  # Python's own status, 1, would say that a check had failed
        if os.environ.get("PREP_TRACEBACK"):
            raise
        _leave(
            f"error: a fault in prep itself stopped it, and nothing was changed ({type(error).__name__}: {error}). "
            "Please report it, with what PREP_TRACEBACK=1 prints",
            2,
        )


def _leave(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
