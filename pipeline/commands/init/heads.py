"""Finds how to read a detector's outputs: the right reading is the one whose boxes move with the picture."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from pipeline.config.recipes import Recipe
from pipeline.errors import Refused
from pipeline.graph.runtime import Tensors
from pipeline.pictures.moves import move_of
from pipeline.stages.bench import Bench
from pipeline.stages.meaning.evidence import MOST_RESULTS, Evidence, decoders_for
from pipeline.tasks.decoder import Decoder, decoder_for
from pipeline.tasks.following import Moved
from pipeline.tasks.following_boxes import misfit
from pipeline.tasks.recognise import sample_outputs, tensors_in
from pipeline.tasks.task import OutputSamples, Reading, Task

_SAMPLES = 8  # pictures, from whose values the readings are listed
_MOST_LOOKED_AT = 64
_KEPT_AFTER = {2: 12, 4: 6, 8: 3}  # how many readings stay in the race, by the pictures that showed something
_ENOUGH = 12  # such pictures
_HOPELESS = 0.7  # the misfit of boxes that hardly follow at all
_MARGIN = 0.96  # A less likely reading must have a misfit that is smaller by this factor.
_MARGIN_OVER_GROUPS = 0.75  # One that reads other scores finds other objects, and those may just be easier.


@dataclass(frozen=True)
class Head:
    task: Task
    reading: Reading
    evidence: Evidence
    misfit: float

    @property
    def faults(self) -> int:
        return 99 if self.evidence.outcome == "untested" else len(self.evidence.failed)


@dataclass(eq=False)
class _Runner:
    task: Task
    reading: Reading
    group: int  # Readings of one group find the same objects.
    decoders: tuple[Decoder, Decoder]  # for a picture, and for its moved copies
    pairs: list[Moved] = field(default_factory=list)
    pictures: int = 0

    def head(self) -> Head:
        tallies = tuple(self.task.follows(self.pairs)) if self.pairs else ()
        return Head(self.task, self.reading, Evidence(tallies, self.pictures), misfit(self.pairs))


def find_head(
    model: onnx.ModelProto, bench: Bench, tasks: Sequence[Task], recipes: Iterable[Recipe]
) -> Head | None:
    """Tries one recipe after another, until a reading follows the pictures. Otherwise it returns the nearest."""
    best = None
    for recipe in recipes:
        head = _race(bench, recipe, _runners(_sampled(model, bench, recipe), tasks))
        if head and (not best or (head.faults, head.misfit) < (best.faults, best.misfit)):
            best = head
        if best and not best.faults:
            break
    return best


def _sampled(model: onnx.ModelProto, bench: Bench, recipe: Recipe) -> OutputSamples:
    feeds = [bench.inputs(recipe, bench.frame(recipe, path)) for path in bench.pictures[:_SAMPLES]]
    return sample_outputs(model, bench.size, feeds)


def _runners(sampled: OutputSamples, tasks: Sequence[Task]) -> list[_Runner]:
    groups = [(task, group) for task in tasks if task.readings for group in task.readings(sampled)]
    runners = []
    for number, (task, group) in enumerate(groups):
        for reading in group:
            with suppress(Refused):
                decoder = decoder_for(task.name, replace(sampled, keys=reading.keys))
                runners.append(_Runner(task, reading, number, decoders_for(decoder)))
    return runners


def _race(bench: Bench, recipe: Recipe, runners: list[_Runner]) -> Head | None:
    """Drops the worst readings as the pictures go by. Of those that are about as good, the likeliest wins."""
    telling = 0
    for path in bench.pictures[:_MOST_LOOKED_AT] if runners else ():
        telling += _show(bench, recipe, path, runners, turn=telling)
        if telling in _KEPT_AFTER:
            # A reading that has found nothing yet is no worse for that.
            ranked = sorted((one for one in runners if one.pairs), key=lambda one: misfit(one.pairs))
            runners = [one for one in runners if one not in ranked[_KEPT_AFTER[telling] :]]
            if telling > 2 and misfit(ranked[0].pairs) > _HOPELESS:
                break
        if telling >= _ENOUGH and any(one.pictures >= _ENOUGH for one in runners):
            break
    best, its_group = None, None
    for runner in runners:
        head, margin = runner.head(), _MARGIN if runner.group == its_group else _MARGIN_OVER_GROUPS
        if not best or (head.faults, head.misfit) < (best.faults, margin * best.misfit):
            best, its_group = head, runner.group
    return best


def _show(bench: Bench, recipe: Recipe, path: Path, runners: Sequence[_Runner], turn: int) -> bool:
    """Decodes one picture and its moved copies by each reading. Returns whether any found something."""
    frame, passed_over = bench.frame(recipe, path), set[int]()
    outputs = tensors_in(bench.outputs(recipe, frame))
    moved: dict[str, Tensors] = {}
    with np.errstate(all="ignore"):
        for runner in runners:
            if runner.group in passed_over or runner.pictures >= _ENOUGH:
                continue
            confident, unsure = runner.decoders
            parts = confident.parts(outputs)
            if not (parts["scores"] >= confident.least_score).any():
                passed_over.add(runner.group)
            if not 0 < len((before := confident.result_of(parts)).scores) < MOST_RESULTS:
                continue  # A crowd shows a wrong reading of the scores.
            runner.pictures += 1
            for move in (move_of(name, bench.size, turn) for name in runner.task.moves):
                if move.name not in moved:
                    moved[move.name] = tensors_in(bench.outputs(recipe, move.apply(frame)))
                runner.pairs.append(Moved(before, unsure(moved[move.name]), move))
    return bool(moved)
