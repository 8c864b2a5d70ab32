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
from pipeline.board.expectation import Allowance, Expected, Simulation, rms
from pipeline.board.fitting import CLEARLY, DumpFit, Observed, best_fits, distance
from pipeline.board.mistakes import InputCause, Mistake, mistakes
from pipeline.board.reference import Case
from pipeline.board.views import OutputCause
from pipeline.errors import quoted
from pipeline.output import paths

DumpCause = Literal["match", "outputs-swapped", "constant-output", "unknown"] | InputCause | OutputCause

_RIGHT = 0  # among the hypotheses, the one that the input was right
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
    cause: DumpCause
    summary: str
    fix: str | None
    fits: Sequence[DumpFit]  # one for each dump
    outputs: Sequence[np.ndarray]  # what the dumps were compared with
    verdicts: Sequence[str]  # one for each dump
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hypothesis:
    """One input that the board may have had, and the dumps as its outputs."""

    mistake: Mistake | None
    outputs: Sequence[np.ndarray]
    fits: Sequence[DumpFit]

    @property
    def distance(self) -> float:
        return distance(self.fits)

    def within(self, outputs: Sequence[Expected], allowances: Sequence[Allowance]) -> list[bool]:
        """For each dump, whether its output's allowance covers its error."""
        return [
            fit.view is not None
            and allowances[fit.output].covers(
                fit.view.error(self.outputs[fit.output]), outputs[fit.output].level
            )
            for fit in self.fits
        ]


def diagnose(
    simulation: Simulation, case: Case, dumps: Sequence[Dump], labels: Sequence[int | None]
) -> Diagnosis:
    """Tries the right input, then each usual mistake, and failing both says what can still be said."""
    outputs, right = simulation.outputs, [output.values for output in simulation.outputs]
    observed = Observed(dumps, labels, outputs, [output.level for output in outputs])
    no_mistake = Hypothesis(None, right, best_fits(observed, [right])[0])
    if all(no_mistake.within(outputs, [Allowance()] * len(outputs))):
        return explain(observed, no_mistake, "within 2 levels")
    search = _Search(simulation, case, observed)
    return search.clear_answer() or search.best_guesses()


class _Search:
    """Compares the dumps with the outputs for each input, by number: `_RIGHT`, and then each mistake.

    A `leeway` is how many times off the scales of quantized dumps may be; None takes them as they are known.
    """

    def __init__(self, simulation: Simulation, case: Case, observed: Observed) -> None:
        wrong = mistakes(case)
        inputs = [case.stored] + [mistake.stored for mistake in wrong]
        results = [[output.values for output in simulation.outputs]]
        results += map(simulation.run, progress.track(inputs[1:], "Replaying the usual mistakes"))
        self.allowances = cache(lambda at: simulation.allowances(inputs[at], results[at]))
        units = [
            level + allowed.typical
            for level, allowed in zip(observed.units, self.allowances(_RIGHT), strict=True)
        ]
        self.observed = replace(observed, units=units)

        @cache
        def hypotheses(leeway: float | None) -> list[Hypothesis]:
            fits = best_fits(self.observed, results, leeway)
            return [Hypothesis(*parts) for parts in zip([None, *wrong], results, fits, strict=True)]

        self.hypotheses = hypotheses
        self.constant = _constant(self.observed, hypotheses(None)[_RIGHT], self.allowances(_RIGHT))
        self.scales_in_doubt = not simulation.knows_scales and any(
            dump.may_hold_levels for dump in observed.dumps
        )

    def holds(self, at: int, leeway: float | None) -> bool:
        return all(self.hypotheses(leeway)[at].within(self.observed.outputs, self.allowances(at)))

    def clear_answer(self) -> Diagnosis | None:
        """The hypothesis that wins and holds, with as little leeway as it takes."""
        for leeway in (None, _NEAR, _FAR) if self.scales_in_doubt else (None,):
            hypotheses = self.hypotheses(leeway)
            at = _winner(self.observed, hypotheses, self.allowances(_RIGHT))
            if at is None or not self._is_believable(at, leeway):
                continue
            found = explain(self.observed, hypotheses[at], "within this network's drift")
            if found.cause != "match":
                other = _lookalike(hypotheses[at], hypotheses)
                return _or_else(found, other) if other else found
            if leeway != _FAR:
                return replace(found, notes=_blind_spots(hypotheses))
        return None

    def _is_believable(self, at: int, leeway: float | None) -> bool:
        """A constant dump is no match, and a mistake must do clearly better than other scales would."""
        all_constant = len(self.constant) == len(self.observed.dumps)
        if all_constant or (self.constant and at == _RIGHT) or not self.holds(at, leeway):
            return False
        if at == _RIGHT or not self.scales_in_doubt:
            return True
        return self.hypotheses(leeway)[at].distance < CLEARLY * self.hypotheses(_FAR)[_RIGHT].distance

    def best_guesses(self) -> Diagnosis:
        """Nothing clearly won. What would fit all the same goes into the notes."""
        hypotheses, notes = self.hypotheses(None), []
        nearest = min(range(len(hypotheses)), key=lambda at: hypotheses[at].distance)
        if nearest != _RIGHT and not self.constant and self.holds(nearest, None):
            close = hypotheses[nearest].mistake, _lookalike(hypotheses[nearest], hypotheses)
            notes += [f"{m.cause} would fit, but not clearly: {m.finding} If so: {m.fix}" for m in close if m]
        if self.scales_in_doubt and not self.constant and self.holds(_RIGHT, _FAR):
            notes.append(
                "The dumps would fit if the board's scales were far from the simulation's: try --compiled."
            )
        found = unexplained(self.observed, hypotheses[_RIGHT], self.allowances(_RIGHT), self.constant)
        return replace(found, notes=tuple(notes))


def _look_alike(one: Mistake | None, other: Mistake | None) -> bool:
    return {mistake and mistake.cause for mistake in (one, other)} == _LOOKALIKES


def _lookalike(best: Hypothesis, hypotheses: Sequence[Hypothesis]) -> Mistake | None:
    """The nearest mistake of the cause that looks alike, unless the dumps are clearly nearer to `best`."""
    rivals = [hypothesis for hypothesis in hypotheses if _look_alike(hypothesis.mistake, best.mistake)]
    rival = min(rivals, key=lambda hypothesis: hypothesis.distance, default=None)
    return rival.mistake if rival and best.distance >= CLEARLY * rival.distance else None


def _or_else(found: Diagnosis, other: Mistake) -> Diagnosis:
    return replace(
        found,
        summary=f"{found.summary} These dumps cannot tell that from {other.cause}: {other.finding}",
        fix=f"{found.fix} If it is {other.cause}: {other.fix}",
    )


def _blind_spots(hypotheses: Sequence[Hypothesis]) -> tuple[str, ...]:
    """The mistakes that fit about as well as the right input does."""
    close = [
        hypothesis.mistake
        for hypothesis in hypotheses
        if hypothesis.distance * _NOTICEABLY < hypotheses[_RIGHT].distance
    ]
    causes = dict.fromkeys(mistake.cause for mistake in close if mistake)
    return tuple(f"On this picture, {cause} could hide in the drift; check that by eye." for cause in causes)


def _winner(
    observed: Observed, hypotheses: Sequence[Hypothesis], allowances: Sequence[Allowance]
) -> int | None:
    """The hypothesis that is clearly the best. The right input needs only to have no noticeably better rival."""
    distances = [hypothesis.distance for hypothesis in hypotheses]
    best = min(range(len(hypotheses)), key=distances.__getitem__)
    places = [fit.output for fit in hypotheses[best].fits]
    few = sum(observed.outputs[at].size for at in places) < _FEW
    # No hypothesis can do better than the drift, so one that reaches it needs less of a lead.
    drift = rms(np.array([allowances[at].drift / observed.units[at] for at in places]))
    lead = _NOTICEABLY if distances[best] * _NOTICEABLY <= drift else CLEARLY
    # A mistake that moves the outputs no further than drift does may come out ahead by chance.
    faint = _apart(observed, hypotheses[best], hypotheses[_RIGHT]) * _NOTICEABLY <= drift
    if distances[best] >= distances[_RIGHT] * (CLEARLY**2 if few or faint else _NOTICEABLY):
        best = _RIGHT
    elif distances[best] >= distances[_RIGHT] * lead:
        return None
    winner = hypotheses[best]
    if winner.mistake:
        others = [s for s in hypotheses if s.mistake and s.mistake.cause != winner.mistake.cause]
        rivals = [s.distance for s in others if not _look_alike(s.mistake, winner.mistake)]
        if winner.distance >= _NOTICEABLY * min(rivals, default=math.inf):
            return None
    # The dumps must be nearer to it than it is to the outputs for other inputs, or any picture would do.
    apart = [_apart(observed, winner, other) for other in hypotheses if other is not winner]
    return best if winner.distance <= CLEARLY * statistics.median_high(apart or [math.inf]) else None


def _apart(observed: Observed, one: Hypothesis, other: Hypothesis) -> float:
    places = [fit.output for fit in one.fits]
    return rms(np.array([rms(one.outputs[at] - other.outputs[at]) / observed.units[at] for at in places]))


def _constant(observed: Observed, hypothesis: Hypothesis, allowances: Sequence[Allowance]) -> list[int]:
    """The dumps that hold one value throughout, where the simulation has a pattern."""
    found = []
    for fit in hypothesis.fits:
        output = observed.outputs[fit.output]
        readings = [reading for reading in observed.dumps[fit.dump].readings if reading.size == output.size]
        if readings and np.unique(readings[0]).size == 1 and np.ptp(output.values) > 0:
            faint = np.ptp(output.values) <= _FAINT * output.level
            if not (faint and hypothesis.within(observed.outputs, allowances)[fit.dump]):
                found.append(fit.dump)
    return found


def explain(observed: Observed, hypothesis: Hypothesis, closeness: str) -> Diagnosis:
    """A hypothesis that holds. Of several mistakes in it, the first in the host code's order is the cause."""
    findings: list[tuple[DumpCause, str, str]] = []
    if hypothesis.mistake:
        findings.append((hypothesis.mistake.cause, hypothesis.mistake.finding, hypothesis.mistake.fix))
        closeness += " of that mistake's outputs"
    verdicts = []
    for fit in hypothesis.fits:
        name, label, said = quoted(observed.dumps[fit.dump].path.name), observed.labels[fit.dump], []
        if label not in (None, fit.output):
            said.append(f"it holds output {fit.output}, not {label}")
            findings.append(("outputs-swapped", f"{name}: {said[-1]}.", _SWAPPED_FIX))
        if fit.view and fit.view.cause:
            said.append(fit.view.finding)
            findings.append((fit.view.cause, f"{name}: {said[-1]}.", fit.view.fix))
        verdicts.append("; ".join(said) or closeness)
    if not findings:
        summary = f"The board computes what the simulation does, {closeness}."
        return Diagnosis("match", summary, None, hypothesis.fits, hypothesis.outputs, verdicts)
    cause, summary, fix = findings[0]
    others = {
        other: f"Also {other}. {finding} {fix}" for other, finding, fix in findings[::-1] if other != cause
    }
    return Diagnosis(
        cause, summary, fix, hypothesis.fits, hypothesis.outputs, verdicts, tuple(others.values())
    )


def unexplained(
    observed: Observed, hypothesis: Hypothesis, allowances: Sequence[Allowance], constant: Sequence[int]
) -> Diagnosis:
    """No hypothesis holds for all the dumps. What is plain to see in some is still said."""
    verdicts = []
    held = hypothesis.within(observed.outputs, allowances)
    for fit in hypothesis.fits:
        dump, size = observed.dumps[fit.dump], observed.outputs[fit.output].size
        if fit.dump in constant:
            verdicts.append("every value is the same")
        elif fit.view is None or (fit.view.values.size < size and not held[fit.dump]):
            unit = "bytes" if dump.is_raw else "values"
            verdicts.append(f"it holds {dump.length} {unit}, and the output has {size} values")
        else:
            verdicts.append((fit.view.finding or "could be drift") if held[fit.dump] else "differs")
    if constant:
        names = ", ".join(quoted(observed.dumps[at].path.name) for at in constant)
        summary = f"{names}: one value throughout, where the simulation has a pattern."
        return Diagnosis(
            "constant-output", summary, _CONSTANT_FIX, hypothesis.fits, hypothesis.outputs, verdicts
        )
    summary = "The dumps differ from the simulation, and none of the usual mistakes reproduces them."
    return Diagnosis("unknown", summary, _UNKNOWN_FIX, hypothesis.fits, hypothesis.outputs, verdicts)
