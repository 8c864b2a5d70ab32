"""For each input that the board may have had: the best way to take the dumps as its outputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from pipeline.board.dumps import Dump
from pipeline.board.expectation import ROUNDING, Expected, rms
from pipeline.board.views import View, views

CLEARLY = 0.6  # a mistake is believed only if it leaves less than this share of the error without it

_SAMPLE = 100_000  # values of an output by which fits are ranked; the verdict looks at all
_FAR = 1e30


@dataclass(frozen=True)
class Fit:
    """One dump, taken as one output."""

    dump: int
    output: int
    view: View | None  # None if its length rules that out
    distance: float  # the error's RMS, in the output's unit
    refitted: bool = False  # its scale and zero point were estimated from the values


@dataclass(frozen=True)
class Question:
    dumps: Sequence[Dump]
    labels: Sequence[int | None]
    outputs: Sequence[Expected]
    units: Sequence[float]  # by output: an error that is nothing out of the way


def distance(fits: Sequence[Fit]) -> float:
    return math.sqrt(sum(fit.distance**2 for fit in fits) / len(fits))


def best_fits(
    question: Question, candidates: Sequence[Sequence[np.ndarray]], leeway: float | None = None
) -> list[list[Fit]]:
    """For each candidate (the outputs for one input), a fit for each dump.

    With `leeway`, quantized dumps may have a scale up to that many times larger or smaller than is known.
    """
    sizes = {output.size for output in question.outputs}
    table: dict[tuple[int, int], list[Fit]] = {}
    for place, output in enumerate(question.outputs):
        sample = np.arange(output.size)
        if output.size > _SAMPLE:
            sample = np.sort(np.random.default_rng(0).choice(output.size, _SAMPLE, replace=False))
        wanted = [candidate[place][sample] for candidate in candidates]
        for at, dump in enumerate(question.dumps):
            is_whole = any(reading.size in sizes for reading in dump.readings)
            short = question.labels[at] == place or (
                question.labels[at] is None and (dump.is_raw or not is_whole)
            )
            options = views(dump, output, may_be_short=short)
            best = _best_views(options, Fit(at, place, None, _FAR), output, sample, wanted, leeway)
            table[at, place] = [replace(fit, distance=fit.distance / question.units[place]) for fit in best]
    return [
        _assign(question, {key: fits[at] for key, fits in table.items()}) for at in range(len(candidates))
    ]


def _best_views(
    options: Iterator[View],
    none: Fit,
    output: Expected,
    sample: np.ndarray,
    wanted: Sequence[np.ndarray],
    leeway: float | None,
) -> list[Fit]:
    plain, wrong = [none] * len(wanted), [none] * len(wanted)
    for view in options:
        positions = sample[: np.searchsorted(sample, view.values.size)]
        got = view.values[positions]
        for at, values in enumerate(wanted):
            values = values[: positions.size]
            fit = replace(none, view=view, distance=rms(got - values))
            if leeway and view.levels is not None and (line := _line(got, values, output.level, leeway)):
                refitted = replace(view, values=view.values * line[0] + line[1])
                fit = Fit(
                    none.dump, none.output, refitted, rms(got * line[0] + line[1] - values), refitted=True
                )
            if view.cause is None:
                plain[at] = min(plain[at], fit, key=lambda fit: fit.distance)
            elif fit.distance < wrong[at].distance and (plain[at].view is None or _explains(fit, values)):
                wrong[at] = fit
    return [
        mistaken
        if mistaken.distance < CLEARLY * right.distance and not _rounds_to(right, sample, values, output)
        else right
        for right, mistaken, values in zip(plain, wrong, wanted, strict=True)
    ]


def _explains(fit: Fit, values: np.ndarray) -> bool:
    """Whether the view has the values' pattern, and not just their mean."""
    return values.size > 1 and fit.distance < CLEARLY * float(values.std())


def _rounds_to(fit: Fit, sample: np.ndarray, values: np.ndarray, output: Expected) -> bool:
    return fit.view is not None and np.abs(fit.view.values[sample] - values).max() <= ROUNDING * output.level


def _line(got: np.ndarray, values: np.ndarray, level: float, leeway: float) -> tuple[float, float] | None:
    """The gain and offset that give `got` the mean and spread of `values`, if another encoding could."""
    if got.size < 8 or not got.std():
        return None
    gain = float(values.std() / got.std())
    offset = float(values.mean() - gain * got.mean())
    return (
        (gain, offset) if 1 / leeway <= gain <= leeway and abs(offset) <= 128 * level * (leeway - 1) else None
    )


def _assign(question: Question, table: dict[tuple[int, int], Fit]) -> list[Fit]:
    """Each dump is the output that its name claims, unless another order is clearly better."""
    dumps, places = range(len(question.dumps)), range(len(question.outputs))
    # Logarithms, so that one hopeless dump cannot push the others off their outputs.
    costs = np.log1p([[table[at, place].distance for place in places] for at in dumps])
    claimed = np.array([[label in (None, place) for place in places] for label in question.labels])
    as_named, free = (
        [table[int(at), int(place)] for at, place in zip(*linear_sum_assignment(matrix), strict=True)]
        for matrix in (np.where(claimed, costs, 1e6), costs + 0.02 * ~claimed)
    )
    moved = [at for at in dumps if as_named[at].output != free[at].output]
    if moved and distance([free[at] for at in moved]) < CLEARLY * distance([as_named[at] for at in moved]):
        return free
    return as_named
