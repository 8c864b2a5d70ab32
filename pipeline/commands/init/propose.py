"""From a model to the tables of its config."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import onnx

from pipeline.commands.init import keys
from pipeline.commands.init.example.solve import Solved, solve
from pipeline.commands.init.network import find_image, find_network
from pipeline.commands.init.preprocess import Draft
from pipeline.config.hints import with_hints, with_own_scaling
from pipeline.config.presets import PRESETS, UNKNOWN
from pipeline.config.recipes import ASPECTS
from pipeline.config.schema import Config
from pipeline.config.template import Entry, Table
from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.ports import ImageInput, axes_of
from pipeline.graph.runtime import DoesNotRun
from pipeline.pictures.calibration.choose import choose, spread
from pipeline.pictures.files import read_picture
from pipeline.progress import working
from pipeline.stages.bench import MOST_PICTURES
from pipeline.stages.bound import bound_task
from pipeline.stages.order import STAGES
from pipeline.stages.recipe.search import Finding, search_in
from pipeline.stages.sampling import Sampling
from pipeline.stages.state import State
from pipeline.tasks import TASKS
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
    channels, stated = axes_of(model, image)["c"], stated_in(model)
    takes_pictures = channels in (1, 3) or not isinstance(channels, int)
    for flag, given in (("--images", request.images), ("--example", request.example)):
        if given and not takes_pictures:
            raise Refused(
                f"{flag}: {quoted(image.name)} has {channels} channels, and pictures have one or three; leave it out"
            )
    solved = solve(*request.example, image.layout, 1 if channels == 1 else 3) if request.example else None
    sides = _sides_of(solved, model, image) | dict(request.sides)
    network = find_network(model, image, asked, sides)
    task = PRESETS.get(network.preset or "", UNKNOWN)[0]
    input_keys += keys.size_keys(model, image, network.size, sides)
    pictures = _usable(request.pictures)
    draft = _first_draft(model, image, network.preset, is_asked=bool(asked))
    draft = draft.with_example(solved) if solved else draft

    def tables(own_keys: Mapping[str, Setting]) -> tuple[Table, ...]:
        found = (
            Table("model", "", [Entry("path", request.model_path)]),
            Table("input", "the size at which the network runs", input_keys),
            keys.CAMERA,
            draft.table(on=takes_pictures),
            keys.outputs_table(task, stated, own_keys, asked=bool(asked)),
            keys.calibration_table(request.images),
            keys.target_table(model, image),
        )
        return (*found, guessed) if (guessed := keys.guessed_table(found)).on else found

    state, finding = (
        _with_task(network.model, tables({}), pictures, asked) if task or pictures else None,
        None,
    )
    if state and pictures and draft.guessed:
        with working("Trying the usual scalings, colour orders and fits"):
            finding = search_in(state, draft.guessed, draft.guessed)
    draft = draft.with_finding(finding) if finding else draft
    # The task's own keys follow from the outputs' values, which another recipe changes.
    if finding and finding.best != finding.start and task and TASKS[task].keys:
        state = _with_task(network.model, tables({}), pictures, asked)
    warnings = (*network.warnings, *(solved.warnings if solved else ()))
    return Proposal(network.preset, tables(_own_keys(state)), stated, solved, finding, warnings)


def _sides_of(solved: Solved | None, model: onnx.ModelProto, image: ImageInput) -> dict[str, int]:
    """Returns the example's size, unless the model is fixed at that size anyway."""
    axes = axes_of(model, image)
    return {} if not solved or (axes["h"], axes["w"]) == astuple(solved.size) else asdict(solved.size)


def _first_draft(model: onnx.ModelProto, image: ImageInput, name: str | None, *, is_asked: bool) -> Draft:
    """Returns the preset's [preprocess], with what the file itself settles or suggests."""
    (task, preset), stated = PRESETS.get(name or "", UNKNOWN), stated_in(model)
    own = with_own_scaling(preset, model, image)
    preset = own or (preset if is_asked or preset.is_standard else with_hints(preset, model, image))
    draft = Draft.of_preset(preset, grey=axes_of(model, image)["c"] == 1)
    if stated.is_whole and task == stated.task and preset.is_standard:
        return draft.settling("as Ultralytics, which wrote the file, has it", *ASPECTS)
    return draft.settling("the graph shows it", "scaling") if own else draft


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


def _with_task(
    model: onnx.ModelProto, tables: Sequence[Table], pictures: Sequence[Path], asked: str | None
) -> State | None:
    """What `prep run` will know once it has decided the outputs' form. None if it will refuse, and say why itself."""
    wanted = {"model", "input", "preprocess", "outputs", *(["calibration"] if pictures else [])}
    config = Config.model_validate(
        {table.name: table.values for table in tables if table.on and table.name in wanted}
    )
    state = State(config, Sampling(config, pictures), model)
    for name in ("layout", "pixels", "size", "fold", "task"):
        try:
            state = state.after(STAGES[name](state))
        except DoesNotRun:
            return None
        except Refused as refusal:
            if asked and name == "task":
                raise Refused(
                    f"--preset {asked} does not fit this model: {refusal.finding}. "
                    "Without --preset, prep init looks for itself"
                ) from None
            return None
    return state


def _own_keys(state: State | None) -> dict[str, Setting]:
    if not (state and (bound := bound_task(state))):
        return {}
    model, decoder = bound
    return decoder.task.settings(decoder.form, [port.name for port in model.graph.output])
