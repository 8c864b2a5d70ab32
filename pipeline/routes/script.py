"""Writes a route's `convert.sh` from its template. All of the scripts share `templates/common.sh`."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

from pipeline.targets.boards import Board

Flags = dict[str, str | int | None]  # None marks a switch
SCRIPT = "convert.sh"


@dataclass(frozen=True)
class Toolkit:
    """A vendor's converter, as a script finds it."""

    name: str
    variable: str = "ACUITY_PATH"  # names the folder of its programs
    folder: str = "aml_npu_sdk/acuity-toolkit/bin"  # how the path of that folder usually ends
    result: str = "model.nb"


def words(flags: Flags) -> list[list[str]]:
    return [[flag] if value is None else [flag, str(value)] for flag, value in flags.items()]


def render_script(template: str, toolkit: Toolkit, board: Board, model: str, **values: object) -> str:
    """`model` is the file to convert, as a path within the output folder."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline.routes"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        comment_start_string="{##",  # bash has its own use for a brace and a hash
    )
    templates.filters["flags"] = lambda flags: " ".join(f"\\\n    {shlex.join(w)}" for w in words(flags))
    return templates.get_template(f"{template}.sh").render(
        toolkit=toolkit, board=board, model=model, **values
    )


def write_script_folder(folder: Path, files: Mapping[str, str]) -> None:
    """One of the files is the script."""
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="ascii", newline="\n")
    (folder / SCRIPT).chmod(0o755)
