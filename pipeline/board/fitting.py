"""For each input that the board may have had: the best way to take the dumps as its outputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from pipeline.board.dumps import Dump
from pipeline.board.expectation import ROUNDING, Expected, rms
from pipeline.board.views import DumpView, views

CLEARLY = 0.6  # a mistake is believed only if it leaves less than this share of the error without it

_SAMPLE = 50_000  # values of an output by which fits are ranked; the verdict looks at all
_NO_FIT = 1e30  # the error of a dump that cannot be the output


@dataclass(frozen=True)
class DumpFit:
    """One dump, taken as one output."""

    dump: int
    output: int
    view: DumpView | None  # None if its length rules that out
    distance: float  # the error's RMS, in the output's unit
    is_rounding: bool  # as it stands, it is no more than two levels off


class _Best(NamedTuple):
    view: DumpView | None
    error: float
    is_rounding: bool = False


@dataclass(frozen=True)
class Observed:
    """The dumps, the output that each one's name claims, and what the outputs should be."""

    dumps: Sequence[Dump]
    labels: Sequence[int | None]
    outputs: Sequence[Expected]
    units: Sequence[float]  # by output: an error that is nothing out of the way


def distance(fits: Sequence[DumpFit]) -> float:
    return math.sqrt(sum(fit.distance**2 for fit in fits) / len(fits))


def best_fits(
    observed: Observed, candidates: Sequence[Sequence[np.ndarray]], leeway: float | None = None
) -> list[list[DumpFit]]:
    """For each candidate (the outputs for one input), a fit for each dump.

    With `leeway`, quantized dumps may have a scale up to that many times larger or smaller than is known.
    """
    sizes = {output.size for output in observed.outputs}
    tables: list[dict[tuple[int, int], DumpFit]] = [{} for _ in candidates]
    for place, output in enumerate(observed.outputs):
        sample = np.arange(output.size)
        if output.size > _SAMPLE:
            sample = np.sort(np.random.default_rng(0).choice(output.size, _SAMPLE, replace=False))
        wanted = np.stack([candidate[place][sample] for candidate in candidates])
        for at, (dump, label) in enumerate(zip(observed.dumps, observed.labels, strict=True)):
            is_whole = not dump.is_raw and dump.length in sizes
            options = views(dump, output, may_be_short=label == place or (label is None and not is_whole))
            for table, best in zip(tables, _best_views(options, output, sample, wanted, leeway), strict=True):
                table[at, place] = DumpFit(
                    at, place, best.view, best.error / observed.units[place], best.is_rounding
                )
    return [_assign(observed, table) for table in tables]


def _best_views(
    options: Iterator[DumpView],
    output: Expected,
    sample: np.ndarray,
    wanted: np.ndarray,
    leeway: float | None,
) -> list[_Best]:
    """For each row of `wanted`: the dump as it stands, unless a mistake is clearly better."""
    plain, wrong = [_Best(None, _NO_FIT)] * len(wanted), [_Best(None, _NO_FIT)] * len(wanted)
    whole_spreads = wanted.std(axis=1)
    for view in options:
        got = view.values[sample[: np.searchsorted(sample, view.values.size)]]
        part = wanted[:, : got.size]
        spreads = whole_spreads if got.size in (0, sample.size) else part.std(axis=1)
        gaps = part - got
        errors = np.sqrt(np.einsum("ij,ij->i", gaps, gaps) / max(got.size, 1))
        for at, error in enumerate(errors.tolist()):
            best = _Best(view, error)
            if leeway and view.quantized:
                best = _refitted(view, got, part[at], output.level, leeway) or best
            if view.cause is None:
                plain[at] = best if best.error < plain[at].error else plain[at]
            elif best.error < wrong[at].error:
                has_the_pattern = got.size > 1 and best.error < CLEARLY * spreads[at]  # not just the mean
                if has_the_pattern or view.cause == "not-dequantized" or plain[at].view is None:
                    wrong[at] = best
    chosen = []
    for right, mistaken, values in zip(plain, wrong, wanted, strict=True):
        if right.view and np.abs(right.view.values[sample] - values).max() <= ROUNDING * output.level:
            chosen.append(right._replace(is_rounding=True))
        else:
            chosen.append(mistaken if mistaken.error < CLEARLY * right.error else right)
    return chosen


def _refitted(
    view: DumpView, got: np.ndarray, values: np.ndarray, level: float, leeway: float
) -> _Best | None:
    """The view with the mean and spread of `values`, if another encoding could give it those."""
    if got.size < 8 or not (spread := got.std()):
        return None
    gain = float(values.std() / spread)
    offset = float(values.mean() - gain * got.mean())
    if not 1 / leeway <= gain <= leeway or abs(offset) > 128 * level * (leeway - 1):
        return None
    refitted = replace(view, values=view.values * gain + offset, refitted=True)
    return _Best(refitted, rms(got * gain + offset - values))


def _assign(observed: Observed, table: dict[tuple[int, int], DumpFit]) -> list[DumpFit]:
    """Each dump is the output that its name claims, unless another order is clearly better."""
    dumps, places = range(len(observed.dumps)), range(len(observed.outputs))
    # Logarithms, so that one hopeless dump cannot push the others off their outputs.
    costs = np.log1p([[table[at, place].distance for place in places] for at in dumps])
    claimed = np.array([[label in (None, place) for place in places] for label in observed.labels])
    as_named, free = (
        [table[int(at), int(place)] for at, place in zip(*linear_sum_assignment(matrix), strict=True)]
        for matrix in (np.where(claimed, costs, 1e6), costs + 0.02 * ~claimed)
    )
    moved = [at for at in dumps if as_named[at].output != free[at].output]
    if all(as_named[at].is_rounding for at in moved):
        return as_named
    better = distance([free[at] for at in moved]) < CLEARLY * distance([as_named[at] for at in moved])
    return free if better else as_named
