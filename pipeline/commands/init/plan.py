"""A config in the making, and the steps by which the pictures better it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx

from pipeline.commands.init import keys
from pipeline.commands.init.example.solve import Solved
from pipeline.commands.init.heads import Head, find_head
from pipeline.commands.init.other_inputs import with_implied_fit
from pipeline.commands.init.preprocess import Draft
from pipeline.config.hints import with_hints, with_own_scaling
from pipeline.config.presets import PRESETS, UNKNOWN
from pipeline.config.recipes import ASPECTS, Recipe, other_scalings
from pipeline.config.schema import Config
from pipeline.config.template import Table
from pipeline.errors import Refused
from pipeline.graph.ports import ImageInput, axes_of
from pipeline.graph.runtime import DoesNotRun
from pipeline.progress import working
from pipeline.stages.bench import bench_for
from pipeline.stages.bound import bound_task
from pipeline.stages.meaning.evidence import gather
from pipeline.stages.order import STAGES
from pipeline.stages.recipe.search import Finding, search_in
from pipeline.stages.sampling import Sampling
from pipeline.stages.state import State
from pipeline.tasks import TASKS
from pipeline.tasks.stated import stated_in
from pipeline.tasks.task import Preset, Setting


@dataclass(frozen=True)
class Plan:
    exported: onnx.ModelProto
    model: onnx.ModelProto  # at the size to run at
    image: ImageInput
    first_tables: tuple[Table, ...]  # [model] and [input]
    board: str
    images: str | None  # as the config is to hold it
    pictures: Sequence[Path]
    solved: Solved | None
    preset: str | None
    is_asked: bool  # The user named the preset.
    draft: Draft
    own_keys: Mapping[str, Setting] = field(default_factory=dict)  # of the task
    finding: Finding | None = None

    @property
    def task(self) -> str | None:
        return PRESETS.get(self.preset or "", UNKNOWN)[0]

    @property
    def tables(self) -> tuple[Table, ...]:
        channels = axes_of(self.exported, self.image)["c"]
        found = (
            *self.first_tables,
            keys.CAMERA,
            self.draft.table(on=takes_pictures(channels)),
            keys.outputs_table(self.task, stated_in(self.exported), self.own_keys, asked=self.is_asked),
        )
        guessed = keys.guessed_table(found)
        return (
            *found,
            *([guessed] if guessed.on else []),
            keys.calibration_table(self.images),
            keys.target_table(self.model, self.image, self.board),
        )


def takes_pictures(channels: object) -> bool:
    return channels in (1, 3) or not isinstance(channels, int)


def first_draft(
    model: onnx.ModelProto,
    image: ImageInput,
    task: str | None,
    preset: Preset,
    solved: Solved | None,
    *,
    is_guess: bool,
) -> Draft:
    """Returns the preset's [preprocess], with what the file and the example settle. A guessed preset heeds hints."""
    stated, own = stated_in(model), with_own_scaling(preset, model, image)
    preset = own or (with_hints(preset, model, image) if is_guess and not preset.is_standard else preset)
    draft = Draft.of_preset(preset, grey=axes_of(model, image)["c"] == 1)
    if stated.is_whole and task == stated.task and preset.is_standard:
        draft = draft.settling("as Ultralytics, which wrote the file, has it", *ASPECTS)
    draft = draft.settling("the graph shows it", "scaling") if own else draft
    return draft.with_example(solved) if solved else draft


def completed(plan: Plan) -> Plan:
    """Settles the head and the preprocessing together, since each needs the other to be nearly right."""
    if not plan.pictures:
        return _with_own_keys(plan)
    has_choices = not plan.task or TASKS[plan.task].readings is not None
    kept = None if has_choices else _with_own_keys(_with_recipe(plan))
    if kept and (plan.is_asked or _follows_the_pictures(kept)):
        return kept
    start = Recipe.of(plan.draft.values)
    head = _head(plan, [start, *(other_scalings(start, None) if "scaling" in plan.draft.guessed else ())])
    # A reading that fails is still written for a model that was recognised as one with choices, and so doubted.
    if not head or (head.faults and head.task.name != plan.task):
        return kept or _with_own_keys(_with_recipe(plan))

    preset = with_implied_fit(head.reading.preset or head.task.preset, plan.first_tables)
    draft = first_draft(plan.exported, plan.image, head.task.name, preset, plan.solved, is_guess=False)
    plan = _with_recipe(replace(plan, preset=head.task.name, own_keys=head.reading.keys, draft=draft))
    if (best := Recipe.of(plan.draft.values)) != start and (
        again := _head(replace(plan, is_asked=True), [best])
    ):
        plan = replace(plan, own_keys=again.reading.keys) if again.faults <= head.faults else plan
    return _with_own_keys(plan)


def _head(plan: Plan, recipes: Sequence[Recipe]) -> Head | None:
    tasks = [TASKS[plan.task]] if plan.is_asked and plan.task else list(TASKS.values())
    state = _state(replace(plan, preset=None, own_keys={}))
    with suppress(DoesNotRun), working("Trying the usual readings of the outputs"):
        if state and (bench := bench_for(state)):
            return find_head(state.model, bench, tasks, recipes)
    return None


def _follows_the_pictures(plan: Plan) -> bool:
    with suppress(DoesNotRun), working("Testing what the outputs mean"):
        if (state := _state(plan)) and (bench := bench_for(state)) and bench.decoder:
            return gather(bench, bench.decoder).outcome == "holds"
    return False


def _with_recipe(plan: Plan) -> Plan:
    if not (plan.draft.guessed and (state := _state(plan))):
        return plan
    with working("Trying the usual scalings, colour orders and fits"):
        finding = search_in(state, plan.draft.guessed, plan.draft.guessed)
    return replace(plan, draft=plan.draft.with_finding(finding), finding=finding) if finding else plan


def _with_own_keys(plan: Plan) -> Plan:
    """The task's own keys follow from the outputs' values, so they are taken once the recipe is settled."""
    if not (plan.task and (state := _state(plan)) and state.output_form):
        return plan
    # The keys describe the model's own outputs, even where the results are decoded in front of its NMS.
    if not (bound := bound_task(replace(state, before_nms=None))):
        return plan
    model, decoder = bound
    return replace(
        plan, own_keys=decoder.task.settings(decoder.form, [port.name for port in model.graph.output])
    )


def _state(plan: Plan) -> State | None:
    """Returns what `prep run` will know once it has the outputs' form. None if it will refuse, and say why itself."""
    wanted = {"model", "input", "preprocess", "outputs", *(["calibration"] if plan.pictures else [])}
    config = Config.model_validate(
        {table.name: table.values for table in plan.tables if table.on and table.name in wanted}
    )
    state = State(config, Sampling(config, plan.pictures), plan.model)
    for name in ("layout", "pixels", "size", "fold", "task"):
        try:
            state = state.after(STAGES[name](state))
        except DoesNotRun:
            return None
        except Refused as refusal:
            if plan.is_asked and name == "task":
                raise Refused(
                    f"--preset {plan.preset} does not fit this model: {refusal.finding}. "
                    "Without --preset, prep init looks for itself"
                ) from None
            return None
    return state
