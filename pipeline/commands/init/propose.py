"""From a model to the tables of its config."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import onnx

from pipeline.calibration.choose import choose, spread
from pipeline.commands.init import keys
from pipeline.commands.init.example.solve import Solved, solve
from pipeline.commands.init.network import find_image, find_network
from pipeline.commands.init.obstacles import with_target_checked
from pipeline.commands.init.other_inputs import with_implied_fit, without_other_inputs
from pipeline.commands.init.plan import Plan, completed, first_draft, takes_pictures
from pipeline.config.presets import PRESETS, named_preset
from pipeline.config.template import Entry, Table
from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.ports import ImageInput, axes_of
from pipeline.pictures.files import read_picture
from pipeline.stages.bench import MOST_PICTURES
from pipeline.stages.recipe.search import Finding
from pipeline.targets.boards import BOARDS
from pipeline.tasks.stated import Stated, stated_in
from pipeline.tasks.task import Setting


@dataclass(frozen=True)
class Request:
    """The two paths are as the config is to hold them."""

    model_path: str
    images: str | None
    pictures: Sequence[Path]
    preset: str | None
    sides: Mapping[str, int]  # the height and the width, where they were given
    example: tuple[Path, Path] | None = None  # a photo, and the tensor that the user's own code made of it
    board: str = "vim3"


@dataclass(frozen=True)
class Proposal:
    preset: str | None  # the one that was asked for or recognised
    tables: tuple[Table, ...]
    stated: Stated
    solved: Solved | None  # from the example, if there was one
    finding: Finding | None  # of the search for the preprocessing, if there was one
    warnings: tuple[str, ...]

    @property
    def guesses(self) -> dict[str, Setting]:
        tables = (table for table in self.tables if table.on)
        return {f"{table.name}.{key.name}": key.value for table in tables for key in table.keys if key.guess}

    @property
    def is_task_stated(self) -> bool:
        return (
            self.preset is not None and self.stated.is_whole and PRESETS[self.preset][0] == self.stated.task
        )


def propose(model: onnx.ModelProto, request: Request) -> Proposal:
    """`model` is as the load stage leaves it."""
    asked = _preset_name(request.preset)
    image, input_keys = find_image(model)
    model, constants, other_warnings = without_other_inputs(model, image)
    channels, stated = axes_of(model, image)["c"], stated_in(model)
    for flag, given in (("--images", request.images), ("--example", request.example)):
        if given and not takes_pictures(channels):
            raise Refused(
                f"{flag}: {quoted(image.name)} has {channels} channels, and pictures have one or three; leave it out"
            )
    solved = solve(*request.example, image.layout, 1 if channels == 1 else 3) if request.example else None
    sides = _sides_of(solved, model, image) | dict(request.sides)
    network = find_network(model, image, asked, sides)
    task, preset = named_preset(network.preset, stated, network.size, network.output_shapes)
    preset = with_implied_fit(preset, constants)
    input_keys += keys.size_keys(model, image, network.size, sides)
    plan = Plan(
        exported=model,
        model=network.model,
        image=image,
        first_tables=(
            Table("model", "", [Entry("path", request.model_path)]),
            Table("input", "the size at which the network runs", input_keys),
            *constants,
        ),
        board=request.board,
        images=request.images,
        pictures=_usable(request.pictures),
        solved=solved,
        preset=network.preset,
        is_asked=bool(asked),
        draft=first_draft(model, image, task, preset, solved, is_guess=not asked),
    )
    plan = completed(plan)
    tables, obstacles = with_target_checked(plan.tables, network, image)
    warnings = (*network.warnings, *(solved.warnings if solved else ()), *other_warnings, *obstacles)
    return Proposal(plan.preset, tables, stated, solved, plan.finding, warnings)


def _sides_of(solved: Solved | None, model: onnx.ModelProto, image: ImageInput) -> dict[str, int]:
    """Returns the example's size, unless the model is fixed at that size anyway."""
    axes = axes_of(model, image)
    return {} if not solved or (axes["h"], axes["w"]) == solved.size else solved.size._asdict()


def board_named(asked: str) -> str:
    if (name := asked.strip().lower()) not in BOARDS:
        raise Refused(f"--board: no board {quoted(asked)}; choose from {', '.join(BOARDS)}")
    return name


def _preset_name(asked: str | None) -> str | None:
    name = asked and asked.strip().lower()
    if name is not None and name not in PRESETS:
        raise Refused(
            f"--preset: no preset {quoted(asked)}; {nearest(name, PRESETS)} (of {', '.join(PRESETS)})"
        )
    return name


def _usable(pictures: Sequence[Path]) -> Sequence[Path]:
    """Enough for the search, without duplicates. It is for `prep run` to refuse those that cannot be read."""
    readable = []
    for path in spread(pictures, MOST_PICTURES):
        with suppress(Refused, OSError):
            read_picture(path)
            readable.append(path)
    return choose(readable, len(readable), hold_back=False).calibration if readable else ()
