"""Names the mistake that reproduces the dumps. Where none clearly does, it names none."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from pipeline import progress
from pipeline.board.dumps import Dump
from pipeline.board.expectation import Allowance, Bench, Expected, rms
from pipeline.board.fitting import CLEARLY, Fit, Question, best_fits, distance
from pipeline.board.mistakes import InputCause, Mistake, mistakes
from pipeline.board.reference import Case
from pipeline.board.views import OutputCause
from pipeline.errors import quoted
from pipeline.output import paths

Cause = Literal["match", "outputs-swapped", "constant-output", "unknown"] | InputCause | OutputCause

_NOTICEABLY = 0.85  # a rival that leaves less than this share of the error puts a verdict in doubt
_FEW = 100  # among fewer values, chance alone can halve an error
# How many times off the board's own scales may be: for a match, and for a mistake that shows all the same.
_NEAR, _FAR = 1.25, 4.0
_FAINT = 8  # levels: a pattern no higher than this may drift away altogether
# Either can leave the input all but empty, and the outputs then hardly show which it was.
_LOOKALIKES = {"input-scale", "input-truncated"}

_UNKNOWN_FIX = (
    f"Run one of prep's host programs with --check, which feeds {paths.TEST_INPUT} and so rules out your own code. "
    "KSNN 1.4's nn_inference steps through the rows by the wrong side, which scrambles a non-square or NHWC "
    "input, and it has room for only 8 outputs. Run `prep board dims` on the .nb, to rule out an old or "
    "other one. Give raw dumps that .nb with --compiled. Then run the toolkit's quantized inference on the "
    "same input: if that agrees with the board, the conversion is at fault, and if not, the driver."
)
_CONSTANT_FIX = (
    "Check the result of every call, that the input is set before the run, and that each output is copied "
    "after it. A .nb for another chip or driver can do this too: run `prep board dims` on it."
)
_SWAPPED_FIX = (
    "Take each output by the number that it has on the board, as above; sizes may not tell them apart."
)


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    summary: str
    fix: str | None
    fits: Sequence[Fit]  # one for each dump
    outputs: Sequence[np.ndarray]  # what the dumps were held against
    verdicts: Sequence[str]  # one for each dump
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Story:
    """One input that the board may have had, and the dumps as its outputs."""

    mistake: Mistake | None
    outputs: Sequence[np.ndarray]
    fits: Sequence[Fit]

    @property
    def distance(self) -> float:
        return distance(self.fits)

    def holds(self, fit: Fit, output: Expected, allowance: Allowance) -> bool:
        if fit.view is None:
            return False
        return allowance.covers(
            fit.view.values - self.outputs[fit.output][: fit.view.values.size], output.level
        )

    def held(self, outputs: Sequence[Expected], allowances: Sequence[Allowance]) -> list[bool]:
        return [self.holds(fit, outputs[fit.output], allowances[fit.output]) for fit in self.fits]


def diagnose(bench: Bench, case: Case, dumps: Sequence[Dump], labels: Sequence[int | None]) -> Diagnosis:
    outputs, right = bench.outputs, [output.values for output in bench.outputs]
    question = Question(dumps, labels, outputs, [output.level for output in outputs])
    story = _Story(None, right, best_fits(question, [right])[0])
    if all(story.held(outputs, [Allowance()] * len(outputs))):
        return _tell(question, story, "within 2 levels")

    wrong = mistakes(case)
    candidates = [right] + [
        bench.run(m.stored) for m in progress.track(wrong, "Replaying the usual mistakes")
    ]
    inputs = [case.stored] + [mistake.stored for mistake in wrong]
    allowances = cache(lambda at: bench.allowances(inputs[at], candidates[at]))
    units = [
        output.level + allowance.typical for output, allowance in zip(outputs, allowances(0), strict=True)
    ]
    question = Question(dumps, labels, outputs, units)

    @cache
    def stories(leeway: float | None) -> list[_Story]:
        fits = best_fits(question, candidates, leeway)
        return [_Story(*parts) for parts in zip([None, *wrong], candidates, fits, strict=True)]

    def holds(at: int, leeway: float | None) -> bool:
        return all(stories(leeway)[at].held(outputs, allowances(at)))

    constant = _constant(question, stories(None)[0], allowances(0))
    scales_in_doubt = not bench.knows_scales and any(dump.may_hold_levels for dump in dumps)
    for leeway in (None, _NEAR, _FAR) if scales_in_doubt else (None,):
        at = _winner(question, stories(leeway), allowances(0))
        if at is None or len(constant) == len(dumps) or (constant and at == 0) or not holds(at, leeway):
            continue
        story = stories(leeway)[at]
        if at and scales_in_doubt and story.distance >= CLEARLY * stories(_FAR)[0].distance:
            continue  # other scales do as well as this mistake
        found = _tell(question, story, "within this network's drift")
        if found.cause != "match":
            other = _lookalike(story, stories(leeway))
            return _or_else(found, other) if other else found
        if leeway != _FAR:
            return replace(found, notes=_blind_spots(stories(leeway)))

    found = _untold(question, stories(None)[0], allowances(0), constant)
    nearest = min(range(len(candidates)), key=lambda at: stories(None)[at].distance)
    notes = []
    if nearest and not constant and holds(nearest, None):
        close = wrong[nearest - 1], _lookalike(stories(None)[nearest], stories(None))
        notes += [f"{m.cause} would fit, but not clearly: {m.finding} If so: {m.fix}" for m in close if m]
    if scales_in_doubt and not constant and holds(0, _FAR):
        notes.append(
            "The dumps would fit if the board's scales were far from the simulation's: try --compiled."
        )
    return replace(found, notes=tuple(notes))


def _look_alike(one: Mistake | None, other: Mistake | None) -> bool:
    return {mistake and mistake.cause for mistake in (one, other)} == _LOOKALIKES


def _lookalike(best: _Story, stories: Sequence[_Story]) -> Mistake | None:
    """The nearest mistake of the cause that looks alike, unless the dumps are clearly nearer to `best`."""
    rivals = [story for story in stories if _look_alike(story.mistake, best.mistake)]
    rival = min(rivals, key=lambda story: story.distance, default=None)
    return rival.mistake if rival and best.distance >= CLEARLY * rival.distance else None


def _or_else(found: Diagnosis, other: Mistake) -> Diagnosis:
    return replace(
        found,
        summary=f"{found.summary} These dumps cannot tell that from {other.cause}: {other.finding}",
        fix=f"{found.fix} If it is {other.cause}: {other.fix}",
    )


def _blind_spots(stories: Sequence[_Story]) -> tuple[str, ...]:
    """The mistakes that fit about as well as the right input does."""
    close = [story.mistake for story in stories if story.distance * _NOTICEABLY < stories[0].distance]
    causes = dict.fromkeys(mistake.cause for mistake in close if mistake)
    return tuple(f"On this picture, {cause} could hide in the drift; check that by eye." for cause in causes)


def _winner(question: Question, stories: Sequence[_Story], allowances: Sequence[Allowance]) -> int | None:
    """The story that is clearly the best. The right input needs only to have no noticeably better rival."""
    distances = [story.distance for story in stories]
    best = min(range(len(stories)), key=distances.__getitem__)
    places = [fit.output for fit in stories[best].fits]
    few = sum(question.outputs[at].size for at in places) < _FEW
    # No story can do better than the drift, so one that reaches it needs less of a lead.
    drift = rms(np.array([allowances[at].drift / question.units[at] for at in places]))
    lead = _NOTICEABLY if distances[best] * _NOTICEABLY <= drift else CLEARLY
    # A mistake that moves the outputs no further than drift does may come out ahead by chance.
    faint = _apart(question, stories[best], stories[0]) * _NOTICEABLY <= drift
    if distances[best] >= distances[0] * (CLEARLY**2 if few or faint else _NOTICEABLY):
        best = 0
    elif distances[best] >= distances[0] * lead:
        return None
    winner = stories[best]
    if winner.mistake:
        others = [s for s in stories if s.mistake and s.mistake.cause != winner.mistake.cause]
        rivals = [s.distance for s in others if not _look_alike(s.mistake, winner.mistake)]
        if winner.distance >= _NOTICEABLY * min(rivals, default=math.inf):
            return None
    # The dumps must be nearer to it than it is to the outputs for other inputs, or any picture would do.
    apart = [_apart(question, winner, other) for other in stories if other is not winner]
    return best if winner.distance <= CLEARLY * statistics.median_high(apart or [math.inf]) else None


def _apart(question: Question, one: _Story, other: _Story) -> float:
    places = [fit.output for fit in one.fits]
    return rms(np.array([rms(one.outputs[at] - other.outputs[at]) / question.units[at] for at in places]))


def _constant(question: Question, story: _Story, allowances: Sequence[Allowance]) -> list[int]:
    """The dumps that hold one value throughout, where the simulation has a pattern."""
    found = []
    for fit in story.fits:
        output = question.outputs[fit.output]
        readings = [reading for reading in question.dumps[fit.dump].readings if reading.size == output.size]
        if readings and np.unique(readings[0]).size == 1 and np.ptp(output.values) > 0:
            faint = np.ptp(output.values) <= _FAINT * output.level
            if not (faint and story.holds(fit, output, allowances[fit.output])):
                found.append(fit.dump)
    return found


def _tell(question: Question, story: _Story, closeness: str) -> Diagnosis:
    """A story that holds. Of several mistakes in it, the first in the host code's order is the cause."""
    findings: list[tuple[Cause, str, str]] = []
    if story.mistake:
        findings.append((story.mistake.cause, story.mistake.finding, story.mistake.fix))
        closeness += " of that mistake's outputs"
    verdicts = []
    for fit in story.fits:
        name, label, said = quoted(question.dumps[fit.dump].path.name), question.labels[fit.dump], []
        if label not in (None, fit.output):
            said.append(f"it holds output {fit.output}, not {label}")
            findings.append(("outputs-swapped", f"{name}: {said[-1]}.", _SWAPPED_FIX))
        if fit.view and fit.view.cause:
            said.append(fit.view.finding)
            findings.append((fit.view.cause, f"{name}: {said[-1]}.", fit.view.fix))
        verdicts.append("; ".join(said) or closeness)
    if not findings:
        summary = f"The board computes what the simulation does, {closeness}."
        return Diagnosis("match", summary, None, story.fits, story.outputs, verdicts)
    cause, summary, fix = findings[0]
    others = {
        other: f"Also {other}. {finding} {fix}" for other, finding, fix in findings[::-1] if other != cause
    }
    return Diagnosis(cause, summary, fix, story.fits, story.outputs, verdicts, tuple(others.values()))


def _untold(
    question: Question, story: _Story, allowances: Sequence[Allowance], constant: Sequence[int]
) -> Diagnosis:
    """No story holds for all the dumps. What is plain to see in some is still said."""
    verdicts = []
    held = story.held(question.outputs, allowances)
    for fit in story.fits:
        dump, size = question.dumps[fit.dump], question.outputs[fit.output].size
        if fit.dump in constant:
            verdicts.append("every value is the same")
        elif fit.view is None or (fit.view.values.size < size and not held[fit.dump]):
            unit = "bytes" if dump.is_raw else "values"
            verdicts.append(f"it holds {dump.length} {unit}, and the output has {size} values")
        else:
            verdicts.append((fit.view.finding or "could be drift") if held[fit.dump] else "differs")
    if constant:
        names = ", ".join(quoted(question.dumps[at].path.name) for at in constant)
        summary = f"{names}: one value throughout, where the simulation has a pattern."
        return Diagnosis("constant-output", summary, _CONSTANT_FIX, story.fits, story.outputs, verdicts)
    summary = "The dumps differ from the simulation, and none of the usual mistakes reproduces them."
    return Diagnosis("unknown", summary, _UNKNOWN_FIX, story.fits, story.outputs, verdicts)
