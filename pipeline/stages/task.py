"""Decides the outputs' form and the class names for the config's task, or refuses a task that they do not fit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from pipeline.config.names import read_names
from pipeline.config.presets import preset_for
from pipeline.config.recipes import Recipe
from pipeline.config.schema import Config, OutputsSection
from pipeline.errors import Refused, listed, quoted
from pipeline.graph.ports import written
from pipeline.graph.runtime import Tensors
from pipeline.graph.view import View
from pipeline.output.manifest import BeforeNms
from pipeline.portable.decode import CONFIDENT
from pipeline.stages.state import State, Step
from pipeline.tasks import TASKS, candidates, detect
from pipeline.tasks.decoder import Decoder, decoder_for
from pipeline.tasks.kept_classes import class_numbers
from pipeline.tasks.recognise import evident_task, sample_outputs
from pipeline.tasks.task import OutputSamples, Setting, Task, UnfitNames

_SAME_RESULTS = 0.8  # the agreement between a model's own NMS and ours, which may treat classes otherwise


def run(state: State) -> Step:
    section = state.config.outputs
    if not (section.task and state.image):
        return Step()
    task = TASKS[section.task]
    network, samples = state.sampling.size(state.model, state.image), state.sampling.typical(state.model)
    sampled = _as_configured(sample_outputs(state.model, network, samples), section, task)
    whole: Decoder | None
    try:
        whole = decoder_for(section.task, sampled)
    except Refused as refusal:
        # A key that does not fit is for the user to mend. Only outputs that the task cannot read are passed by.
        if refusal.key != "outputs.task" or not (before := _before_nms(state, samples, sampled, None)):
            raise
        whole, (decoder, read) = None, before
    else:
        before = _before_nms(state, samples, sampled, whole)
        decoder, read = before or (whole, sampled)

    name_doubts = list(_name_doubts(decoder, read, section))
    count = decoder.class_count(dict(zip(read.names, read.outputs, strict=True)))
    kept = class_numbers(section.classes or (), decoder.names, count)
    learned: dict[str, object] = {"output_form": asdict(whole.keeping(kept).form)} if whole else {}
    if before:
        form = asdict(decoder.keeping(kept).form)
        learned["before_nms"] = BeforeNms(decoder.task.name, tuple(read.names), form)
    doubts = [
        *_other_task(section.task, sampled),
        # The keys describe the model's own rows, and those vouch for how the candidates are read.
        *(_unset_keys(whole, sampled) if whole else _unset_keys(decoder, read)),
        *_open_key(decoder, read, state.config),
        *name_doubts,
    ]
    if not whole:
        doubts.append(
            f"outputs.task: the results are decoded from {listed(list(map(quoted, read.names)))}, before the model's "
            "NMS. Its own outputs are of a form that prep cannot compare them with; check them with `prep try`"
        )
    is_known_export = (
        task.preset.is_standard and decoder.task.is_family(decoder.form)
    ) or sampled.stated.task == task.name
    learned |= {
        "names": tuple(decoder.names),
        "task_is_testable": decoder.task.is_testable(decoder.form, read),
        "family_recipe": Recipe.of(preset_for(task.name, sampled.stated).preprocess)
        if is_known_export
        else None,
    }
    return Step(learned=learned, doubts=tuple(doubts))


def keep_candidates(state: State) -> Step:
    """After the cut: the candidates can only be decoded if they lie in the tail, or where it begins."""
    before, tail = state.before_nms, state.tail
    in_tail = {*(port.name for port in tail.graph.input), *written(tail.graph)} if tail else set()
    if not before or in_tail.issuperset(before.tensors):
        return Step()
    if state.output_form is None:
        raise Refused(
            f"the task reads {listed(list(map(quoted, before.tensors)))}, before the model's NMS, and the cut "
            'comes later; cut there, or write "auto"',
            key="outputs.cut",
        )
    return Step(learned={"before_nms": None})


def _as_configured(sampled: OutputSamples, section: OutputsSection, task: Task) -> OutputSamples:
    names = read_names(section.names, are_characters=task.reads_characters) if section.names else ()
    stated = replace(sampled.stated, names=names or sampled.stated.names)
    return replace(sampled, stated=stated, keys=section.task_keys)


def _before_nms(
    state: State, samples: Sequence[Tensors], sampled: OutputSamples, whole: Decoder | None
) -> tuple[Decoder, OutputSamples] | None:
    """The board cannot run an NMS in the tail, so the task reads the candidates, and does NMS itself."""
    task = state.config.outputs.task
    if not (task and state.config.outputs.cut and sampled.operators & candidates.SUPPRESSING):
        return None
    view = View(state.model)
    alike = [
        name for name, other in TASKS.items() if other.gives_plain_boxes and TASKS[task].gives_plain_boxes
    ]
    for tensors in (*candidates.tables(view, candidates.SUPPRESSING), *candidates.boxes_and_scores(view)):
        part = sample_outputs(candidates.up_to(view, tensors), sampled.network, samples)
        part = replace(part, stated=sampled.stated)
        # Only the model's own rows can show that another detector's form is the right one.
        names = dict.fromkeys([task, *(name for name in alike if whole or TASKS[name] is detect.TASK)])
        ways = [(name, keys) for name in names for keys in _keys_to_try(name, part, sampled, whole)]
        for name, keys in ways:
            with suppress(Refused):
                part = replace(part, keys=keys)
                decoder = decoder_for(name, part)
                if hasattr(decoder.form, "iou") and (iou := candidates.nms_overlap(view)):
                    decoder = replace(decoder, form=replace(decoder.form, iou=iou))
                if whole is None or _finds_the_same(whole, sampled, decoder, part):
                    return decoder, part
    return None


def _keys_to_try(
    task: str, part: OutputSamples, own: OutputSamples, whole: Decoder | None
) -> list[Mapping[str, Setting]]:
    """The keys name the model's own outputs, so each reading of the candidates is tried in their place."""
    if "nms" not in TASKS[task].keys or not (readings := TASKS[task].readings):
        return [own.keys]
    found = [reading.keys for group in readings(part) for reading in group] if whole else []
    return [{**keys, "nms": True} for keys in found]


def _finds_the_same(whole: Decoder, rows: OutputSamples, decoder: Decoder, table: OutputSamples) -> bool:
    """Down to the lowest score that the model's own NMS lets through."""

    def decoded(by: Decoder, sampled: OutputSamples) -> list:
        return [by(dict(zip(sampled.names, run, strict=True))) for run in sampled.runs]

    wanted = decoded(whole, rows)
    least = max(
        CONFIDENT, min((found.scores[-1] for found in wanted if len(found.scores)), default=0.9) - 1e-4
    )
    got = decoded(replace(decoder, least_score=least), table)
    return whole.task.agreement([found.above(least) for found in wanted], got) >= _SAME_RESULTS


def _other_task(task: str, sampled: OutputSamples) -> Iterator[str]:
    other = evident_task(sampled)
    if other and other != task and not (TASKS[task].gives_plain_boxes and TASKS[other].gives_plain_boxes):
        source = "the file states" if other == sampled.stated.task else "the outputs point to"
        yield (
            f"outputs.task is {quoted(task)}, and {source} {quoted(other)}. The accuracy is measured and tuned "
            f"for the first alone; set it to {quoted(other)} unless that is what you want"
        )


def _unset_keys(decoder: Decoder, sampled: OutputSamples) -> Iterator[str]:
    settings = decoder.task.settings(decoder.form, sampled.names)
    if unset := [
        f"{key} = {json.dumps(value)}" for key, value in settings.items() if key not in sampled.keys
    ]:
        yield (
            f"[outputs]: prep guessed {listed(unset)} from the outputs' values; "
            f"check the results with `prep try`, and write {'these keys' if unset[1:] else 'the key'} there"
        )


def _open_key(decoder: Decoder, sampled: OutputSamples, config: Config) -> Iterator[str]:
    """Yields the doubt about a key that only the user can settle, unless they have."""
    if found := decoder.task.open_key(decoder.form, sampled):
        key, doubt = found
        if key not in sampled.keys or config.is_guessed("outputs", [key]):
            yield f"outputs.{key}: {doubt}"


def _name_doubts(decoder: Decoder, sampled: OutputSamples, section: OutputsSection) -> Iterator[str]:
    """Refuses names of the config's that do not fit."""
    try:
        decoder.task.class_names(decoder.form, sampled)
    except UnfitNames as classes:
        count = len(sampled.stated.names)
        if section.names:
            way_out = "give one for each, in the model's order"
            raise Refused(
                f"{count} names, and the model has {classes}; {way_out}", key="outputs.names"
            ) from None
        yield (
            f"the file states {count} names, and as {quoted(decoder.task.name)} the model has {classes}, so they "
            "are not used; check outputs.task, or give outputs.names"
        )
    if decoder.task.reads_characters and not sampled.stated.names:
        yield "outputs.names: the file states no characters, so text is shown as their numbers; give their list"
