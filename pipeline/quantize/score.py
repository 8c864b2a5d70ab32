"""Compares quantized models with the float model."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
import onnx
from scipy.special import stdtrit

from pipeline.cache import NO_CACHE, Cache
from pipeline.graph.runtime import Session, Tensors
from pipeline.output.manifest import Score
from pipeline.progress import track
from pipeline.quantize.parallel import each, spaced
from pipeline.quantize.results import ChannelSums, Results, missed
from pipeline.quantize.views import Views
from pipeline.tasks.decoder import Decoder
from pipeline.tasks.naming import lost_in_words
from pipeline.tasks.task import Task

BATCHES = 8  # the unseen pictures are scored in so many parts, whose spread gives the uncertainty
VIEWS = 48  # of the unseen pictures, where they alone don't settle which model is better
# Tuning is worth its time below this agreement, or above this error in an output.
GOOD_AGREEMENT, SMALL_ERROR, SMALL_ERROR_WITHOUT_TASK = 0.99, 0.05, 0.02

Run = Callable[[Tensors], Tensors]
# For one model on one picture: the squared error of each output, the decoded result, and the sums for `Results`.
_Measured = tuple[list[np.float64], Any, dict[str, ChannelSums]]


def loses(score: Score) -> bool:
    """Says whether tuning is worth its time. A few pictures can agree by luck, so a large error counts too."""
    error = max(score.errors.values())
    return not enough(score) or (
        error > SMALL_ERROR_WITHOUT_TASK
        if score.agreement is None
        else score.agreement < GOOD_AGREEMENT or error > SMALL_ERROR
    )


def enough(score: Score, loss: float = 0.05) -> bool:
    """Returns whether at most this share is lost: of the task's steadiest measure, or else of any output."""
    measure = _steadiest(score)
    lost = max(score.errors.values()) if measure is None else 1 - measure
    return lost <= loss and not score.lost


def _steadiest(score: Score) -> float | None:
    return score.agreement if score.steadier is None else score.steadier


def squared_error(score: Score) -> float:
    return sum(error**2 for error in score.errors.values())


class Judge:
    def __init__(
        self,
        model: onnx.ModelProto,
        pictures: Sequence[np.ndarray],
        decoder: Decoder | None,
        tail: onnx.ModelProto | None = None,
        cache: Cache = NO_CACHE,
    ) -> None:
        """The `cache` must depend on all of the other arguments, but for the classes' names."""
        self._cache = cache
        self._reference, self._pictures, self._decoder = Session(model, optimise=True), pictures, decoder
        sample = self._reference({self._reference.inputs[0]: pictures[0]})
        self._results = Results(model, decoder.tail if decoder else tail, decoder, sample)

    @property
    def count(self) -> int:
        """Returns the number of pictures or views that it scores on."""
        return len(self._pictures)

    def scores(self, *simulations: onnx.ModelProto, most: int | None = None) -> list[Score]:
        return self.scores_of(
            lambda: list(map(Session, simulations)), simulations, "Simulating the NPU", most
        )

    def scores_of(
        self, load: Callable[[], Sequence[Run]], files: Sequence[object], doing: str, most: int | None = None
    ) -> list[Score]:
        """Scores the models that `load` makes of these `files`, on at most so many of the pictures."""
        chosen = spaced(len(self._pictures), most or len(self._pictures))

        def compute() -> list[Score]:
            pictures = (self._pictures[at] for at in track(chosen, doing))
            return compare(self._reference, load(), pictures, self._decoder, self._results)

        scores = self._cache.get(list[Score], compute, self.count, chosen, *files)
        return [with_lost_classes(score, self._decoder) for score in scores]

    def with_views(self) -> "Judge | None":
        """Returns a judge that also scores on augmentations of the pictures, or None if there are pictures enough."""
        if len(self._pictures) >= VIEWS:
            return None
        wider = copy(self)
        wider._pictures = Views(self._pictures, VIEWS)
        return wider


def with_lost_classes(score: Score, decoder: Decoder | None) -> Score:
    """Adds the finding that names the lost classes, which `compare` only numbers."""
    return replace(
        score, lost=(*score.lost, *lost_in_words(score.lost_classes, decoder.names if decoder else ()))
    )


def is_better(new: Score, old: Score) -> bool:
    """A model is never better if its steadiest measure is lower, or if it alone loses an output, channel or class."""
    gain, closer = _gain(new, old)
    if gain < 0 or (new.lost and not old.lost):
        return False
    return gain > 0 or closer


def is_unclear(new: Score, old: Score) -> bool:
    """Says whether agreement and error point different ways, as when one changed answer outweighs a smaller error."""
    gain, closer = _gain(new, old)
    return gain != 0 and (gain > 0) != closer


def compare(
    reference: Session,
    models: Sequence[Run],
    pictures: Iterable[np.ndarray],
    decoder: Decoder | None,
    results: Results | None = None,
    *,
    parallel: bool = True,
) -> list[Score]:
    """Scores each model. Only sums and decoded results are kept from one picture to the next."""

    def measure(picture: np.ndarray) -> list[_Measured]:
        """The float model's come first, with its values in the place of errors."""
        feed = {reference.inputs[0]: picture}
        wanted = reference(feed)
        judged = results.of(wanted) if results else {}

        def measured(got: Tensors, errors: Iterable[np.ndarray]) -> _Measured:
            sums = results.sums(judged, results.of(got)) if results and got is not wanted else {}
            squares = [np.square(error, dtype=np.float32).sum(dtype=np.float64) for error in errors]
            return squares, decoder(got) if decoder else None, sums

        runs = (model(feed) for model in models)
        return [
            measured(wanted, wanted.values()),
            *(measured(got, (missed(value, got[name]) for name, value in wanted.items())) for got in runs),
        ]

    exact, *others = zip(*(each(measure, pictures) if parallel else map(measure, pictures)), strict=True)
    sizes, expected = np.sum([one[0] for one in exact], axis=0), [one[1] for one in exact]
    scores = []
    for squares, decoded, sums in (zip(*rows, strict=True) for rows in others):
        errors = np.sqrt(np.sum(squares, axis=0) / np.where(sizes > 0, sizes, 1))
        totals = {name: reduce(add, (one[name] for one in sums)) for name in sums[0]}
        lost = list(results.lost(totals)) if results else []
        agreement = interval = steadier = None
        if decoder:
            agreement = decoder.task.agreement(expected, decoded)
            interval = _interval(decoder.task, agreement, expected, decoded)
            lost += decoder.task.lost(expected, decoded)
            steadier = decoder.task.steadier[1](expected, decoded) if decoder.task.steadier else None
        scores.append(
            Score(
                agreement,
                dict(zip(reference.outputs, errors.tolist(), strict=True)),
                interval,
                {name: total.error for name, total in totals.items()},
                tuple(lost),
                steadier,
                tuple(sorted(map(int, decoder.task.lost_classes(expected, decoded)))) if decoder else (),
            )
        )
    return scores


def _interval(task: Task, agreement: float, wanted: Sequence[Any], got: Sequence[Any]) -> tuple[float, float]:
    """Returns the agreement's 95% interval by batch means: agreement +- t(0.975, n - 1) * std(batches) / sqrt(n).

    A batch is a run of neighbours, since a video's neighbouring frames are alike and would hide the spread.
    Where no batch differs from another, it is the exact bound for that many successes in a row.
    """
    pairs = [pair for pair in zip(wanted, got, strict=True) if not all(map(task.is_empty, pair))]
    count = min(BATCHES, len(pairs))
    if count < 2:
        return 0, 1
    bounds = pairwise([*spaced(len(pairs), count), len(pairs)])
    if task.compares_pictures:  # One batch is too small, so the jackknife's pseudo-values stand in.
        rests = [task.agreement(*zip(*pairs[:start], *pairs[end:], strict=True)) for start, end in bounds]
        batches = [count * agreement - (count - 1) * rest for rest in rests]
    else:
        batches = [task.agreement(*zip(*pairs[start:end], strict=True)) for start, end in bounds]
    if min(batches) == max(batches):
        sure = 0.025 ** (1 / len(pairs))
        return agreement * sure, 1 - (1 - agreement) * sure
    margin = float(stdtrit(count - 1, 0.975) * np.std(batches, ddof=1) / np.sqrt(count))
    return max(agreement - margin, 0), min(agreement + margin, 1)


def _gain(new: Score, old: Score) -> tuple[float, bool]:
    """Returns the gain in the task's steadiest measure, and whether the outputs are closer."""
    return (_steadiest(new) or 0) - (_steadiest(old) or 0), squared_error(new) < squared_error(old)
