"""Judges a recipe by how well the outputs tell pictures apart. It needs no task and no scores.

A network that is fed as in training gives nearly the same outputs for a picture and for a darker, lighter or
mirrored copy, and other outputs for another picture. The score is Fisher's ratio of the two variances.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.config.recipes import Recipe
from pipeline.stages.bench import Bench
from pipeline.tasks import maps

_GAMMAS = (0.6, 1.5)  # in turn, from one picture to the next
_MOST_VALUES = 20_000  # of one output, evenly spread
_MARGIN, _MARGIN_OVER_THE_USER = 1.2, 2  # the factor by which a winner's score is larger
_CLEAR = 2.5  # the standard errors by which it is
_LEAST_RATIO = 2  # Under this, the outputs hardly tell pictures apart.
_SAME = 0.02  # of the variance between pictures; a smaller difference between two recipes is none

_Values = list[np.ndarray]  # one vector for each output


@dataclass(frozen=True, eq=False)
class Steadiness:
    recipe: Recipe
    between: np.ndarray  # outputs x pictures: the mean square of the distance from the mean over all pictures
    within: np.ndarray  # likewise, half of that between a picture and its copy

    @property
    def pictures(self) -> int:
        return self.between.shape[1]

    @property
    def score(self) -> float:
        """The geometric mean, over the outputs, of sum(between) / sum(within)."""
        return float(np.exp(_log_ratios(self.between.sum(axis=1), self.within.sum(axis=1)).mean()))

    @property
    def parts(self) -> dict[str, float]:
        return {}

    @property
    def without_each(self) -> np.ndarray:
        """The logarithm of the score with each picture left out in turn, for the jackknife."""
        between, within = (one.sum(axis=1, keepdims=True) - one for one in (self.between, self.within))
        return _log_ratios(between, within).mean(axis=0)


def _log_ratios(between: np.ndarray, within: np.ndarray) -> np.ndarray:
    """An output that never changes gets a ratio of 1."""
    return np.log(np.maximum(between, 1e-20) / np.maximum(within, np.maximum(1e-6 * between, 1e-20)))


class SteadinessJudge:
    explanation = "A score says how much more the outputs differ between pictures than between copies of one."
    rounds: Sequence[int] = (6, 12, 24)
    judges_fit = False  # Padding would add to the variance between pictures of different proportions.

    def __init__(self, bench: Bench, *, is_guess: bool) -> None:
        """This score is only a hint, so it takes more to contradict a recipe that is no guess."""
        self._bench, self._margin = bench, _MARGIN if is_guess else _MARGIN_OVER_THE_USER
        self._seen: dict[tuple[Recipe, Path], tuple[_Values, _Values]] = {}
        shapes = [
            np.shape(output)
            for output in bench.outputs(bench.recipe, bench.frame(bench.recipe, bench.pictures[0])).values()
        ]
        self._channel_axes = [
            maps.map_axes(shape, bench.size)[:1] if len(shape) > 2 else [] for shape in shapes
        ]
        # A mirror can be undone in a map, and should not change a vector. It would reorder a table's rows.
        self._mirrors = (not bench.decoder or bench.decoder.task.mirrors) and all(
            axes or math.prod(shape) == max(shape, default=1)
            for axes, shape in zip(self._channel_axes, shapes, strict=True)
        )
        self._shapes = shapes

    def trial(self, recipe: Recipe, count: int) -> Steadiness:
        originals, copies = self._by_output(recipe, count)
        means = [(one + other) / 2 for one, other in zip(originals, copies, strict=True)]
        return Steadiness(
            recipe,
            np.array([np.square(mean - mean.mean(axis=0)).mean(axis=1) for mean in means]),
            np.array(
                [
                    np.square(one - other).mean(axis=1) / 2
                    for one, other in zip(originals, copies, strict=True)
                ]
            ),
        )

    def flaw(self, trial: Steadiness, held: Steadiness | None = None) -> str | None:
        return "hardly tells pictures apart" if trial.score < _LEAST_RATIO else None

    def beats(self, trial: Steadiness, other: Steadiness) -> bool:
        return (
            not self.flaw(trial)
            and trial.score >= self._margin * other.score
            and _lead(trial, other) >= _CLEAR + 6 / trial.pictures
        )

    def has_hope(self, trial: Steadiness, held: Steadiness, leader: Steadiness | None) -> bool:
        best = leader or held
        return _lead(trial, best) > -_CLEAR and 2 * trial.score > best.score * (1 if leader else self._margin)

    def gives_the_same(self, one: Recipe, other: Recipe, count: int) -> bool:
        pairs = zip(self._by_output(one, count)[0], self._by_output(other, count)[0], strict=True)
        return all(np.square(a - b).mean() <= _SAME * a.var(axis=0).mean() for a, b in pairs)

    def _by_output(self, recipe: Recipe, count: int) -> tuple[_Values, _Values]:
        """Returns a matrix of pictures x values for each output, for the pictures and for their copies."""
        for turn, path in enumerate(self._bench.pictures[:count]):
            if (recipe, path) not in self._seen:
                frame = self._bench.frame(recipe, path)
                copy = np.rint(255 * (frame / 255) ** _GAMMAS[turn % 2]).astype(np.uint8)
                self._seen[recipe, path] = (
                    self._values(recipe, frame, False),
                    self._values(recipe, copy, self._mirrors),
                )
        originals, copies = zip(
            *(self._seen[recipe, path] for path in self._bench.pictures[:count]), strict=True
        )
        return [np.array(rows, float) for rows in zip(*originals, strict=True)], [
            np.array(rows, float) for rows in zip(*copies, strict=True)
        ]

    def _values(self, recipe: Recipe, frame: np.ndarray, is_mirrored: bool) -> _Values:
        outputs = self._bench.outputs(recipe, frame[:, ::-1] if is_mirrored else frame).values()
        found = []
        for output, axes, shape in zip(
            map(np.asarray, outputs), self._channel_axes, self._shapes, strict=True
        ):
            if output.shape != shape or output.dtype.kind not in "fiub" or not output.size:
                output = np.zeros([max(length, 1) for length in shape])  # as behind an NMS, or text
            if is_mirrored and axes:
                output = np.flip(output, 2 if axes[0] == 3 else -1)
            picks = np.linspace(0, output.size - 1, min(output.size, _MOST_VALUES)).astype(int)
            found.append(np.nan_to_num(output.ravel()[picks].astype(np.float32), posinf=0, neginf=0))
        return found


def _lead(trial: Steadiness, other: Steadiness) -> float:
    """Returns log(score / other score) in standard errors, which the jackknife estimates."""
    differences = trial.without_each - other.without_each
    return math.log(trial.score / other.score) / (
        math.sqrt((len(differences) - 1) * differences.var()) + 1e-9
    )
