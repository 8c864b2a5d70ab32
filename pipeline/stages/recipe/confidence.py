"""Judges a recipe by how confident the network is, as far as it agrees with itself on a mirrored picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.recipes import Recipe
from pipeline.portable.decode import CONFIDENT
from pipeline.portable.fit import PixelMap
from pipeline.stages.bench import Bench
from pipeline.tasks.decoder import Decoder
from pipeline.verify.samples import noise_picture

STEADY = 0.6  # the self-agreement that a recipe needs in order to win
_NOISE_PICTURES = 3
_SURE_OF_NOISE = 0.9  # as a share of the confidence on the pictures
_CROWD = 10  # a confidence that takes many objects
_SAME = 0.9  # the agreement from which two results are one
_NO_DIFFERENCE = 0.97  # the agreement from which two recipes differ by no more than 8 bits do
_SHIFT = 5  # pixels, which is no multiple of a stride
_MARGIN = 1.1  # the factor by which a winner's score is larger
_CLEAR = 2.7  # the standard errors by which it is
_FEW = 20  # this over the number of pictures is added, since a few pictures misjudge the error
_CLEAR_OF_NOTHING = 2.0  # in the place of both, where the held recipe scores next to nothing
_HOPELESS = 2.0  # the standard errors by which a rival may lag at first; later it must lead
_MOST_TELLING = 64  # pictures in which something is found
_ENOUGH = 32  # pictures, to see that nothing is found


@dataclass(frozen=True)
class Look:
    """At one picture, and at its mirror image."""

    confidence: float  # the mean of the two
    agreement: float  # between the two
    like_noise: float  # the agreement with what the network makes of noise
    result: Any  # in the picture's pixels


@dataclass(frozen=True, eq=False)
class Confidence:
    recipe: Recipe
    looks: tuple[Look, ...]
    on_noise: float  # the confidence there

    @property
    def pictures(self) -> int:
        return len(self.looks)

    @property
    def parts(self) -> dict[str, float]:
        return {"confidence": self.confidence, "agreement": self.agreement}

    @property
    def confidence(self) -> float:
        return float(np.mean([look.confidence for look in self.looks]))

    @property
    def agreement(self) -> float:
        """Led by the pictures in which something is found; 0 if there are none."""
        weights = self.weights
        return float(weights @ [look.agreement for look in self.looks] / max(weights.sum(), 1e-9))

    @property
    def saturates(self) -> bool:
        """The network is as sure of noise as of the pictures, or finds a crowd in it."""
        return self.on_noise > min(_SURE_OF_NOISE * self.confidence, _CROWD)

    def imagines_more_than(self, other: "Confidence") -> bool:
        """Much of its confidence is there on noise too, where the other has far less."""
        return self.on_noise > max(self.confidence / 3, 2 * other.on_noise)

    @property
    def scores(self) -> np.ndarray:
        """For each picture: the confidence that its mirror image bears out, less that which it does not.

        A classifier of few classes may be sure of noise too, so that alone does not void them.
        """
        is_stuck = np.mean([look.like_noise for look in self.looks]) >= _SAME
        if self.saturates and (is_stuck or self.agreement < STEADY or self.on_noise > _CROWD):
            return np.zeros(len(self.looks))
        return self.weights * [2 * look.agreement - 1 for look in self.looks]

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def weights(self) -> np.ndarray:
        """The logarithm keeps one crowded picture from deciding."""
        return np.log1p([look.confidence for look in self.looks])


class ConfidenceJudge:
    explanation = "A score is the model's confidence, as far as it agrees with itself."
    rounds: Sequence[int] = (6, 12, 18, 24, 32, 48, 64, 80, 96, 112, 128)
    judges_fit = True

    def __init__(self, bench: Bench, decoder: Decoder) -> None:
        self._bench, self._task = bench, decoder.task
        self._decoder = replace(decoder, least_score=CONFIDENT)
        self._noise: dict[Recipe, list[Any]] = {}
        self._looks: dict[tuple[Recipe, Path], Look] = {}

    def trial(self, recipe: Recipe, count: int) -> Confidence:
        if recipe not in self._noise:
            noise = (noise_picture(self._decoder.network, seed) for seed in range(_NOISE_PICTURES))
            self._noise[recipe] = [self._result(recipe, self._bench.to_frame(recipe, one)) for one in noise]
        for path in self._bench.pictures[:count]:
            if (recipe, path) not in self._looks:
                self._looks[recipe, path] = self._look(recipe, path)
        looks = tuple(self._looks[recipe, path] for path in self._bench.pictures[:count])
        return Confidence(recipe, looks, float(np.mean([*map(self._confidence, self._noise[recipe])])))

    def flaw(self, trial: Confidence, held: Confidence | None = None) -> str | None:
        if not trial.confidence:
            return "finds nothing"
        if trial.saturates or (held and trial.imagines_more_than(held)):
            return "saturates"
        return "disagrees with itself" if trial.agreement < STEADY else None

    def beats(self, trial: Confidence, other: Confidence) -> bool:
        if self.flaw(trial, other):
            return False
        ours, theirs = _measures(trial, other)
        has_nothing = np.abs(theirs).mean() < ours.mean() / 20
        needed = _CLEAR_OF_NOTHING if has_nothing else _CLEAR + _FEW / _telling(trial, other)
        is_larger = ours.mean() >= _MARGIN * theirs.mean() and trial.score > other.score
        return bool(is_larger and _lead(ours - theirs) >= needed)

    def has_hope(self, trial: Confidence, held: Confidence, leader: Confidence | None) -> bool:
        if not (telling := _telling(trial, held)):
            return trial.pictures < _ENOUGH
        if trial.saturates and (trial.agreement < STEADY or trial.pictures > self.rounds[1]):
            return False
        if telling >= _MOST_TELLING or (leader and self.beats(leader, trial)):
            return False
        ours, theirs = _measures(trial, held)
        gain = ours - np.sqrt(_MARGIN) * theirs if theirs.sum() > 0 else ours
        return _lead(gain) >= _HOPELESS * (1.5 * telling / _MOST_TELLING - 1)

    def gives_the_same(self, one: Recipe, other: Recipe, count: int) -> bool:
        first, second = ([look.result for look in self.trial(recipe, count).looks] for recipe in (one, other))
        return not self._task.too_little(first) and self._task.agreement(first, second) >= _NO_DIFFERENCE

    def _look(self, recipe: Recipe, path: Path) -> Look:
        """Where a mirror would change the result, as of text, the picture is shifted instead."""
        frame, size, task = self._bench.frame(recipe, path), self._decoder.network, self._task
        result = self._result(recipe, frame)
        in_picture = task.moved(result, self._bench.way_back(recipe, path))
        if not self._confidence(result):
            return Look(0, 1, 0, in_picture)
        if task.mirrors:
            other = self._result(recipe, frame[:, ::-1], PixelMap.mirror(size))
        else:
            shifted = np.pad(frame, ((0, 0), (_SHIFT, 0), (0, 0)), mode="edge")[:, : size.width]
            other = self._result(recipe, shifted, PixelMap(size, size, offset=(-_SHIFT, 0)))
        return Look(
            (self._confidence(result) + self._confidence(other)) / 2,
            task.agreement([result], [other]),
            task.agreement([result], self._noise[recipe][:1]),
            in_picture,
        )

    def _result(self, recipe: Recipe, frame: np.ndarray, back: PixelMap | None = None) -> Any:
        size = self._decoder.network
        with np.errstate(all="ignore"):
            return self._task.moved(
                self._bench.result(self._decoder, recipe, frame), back or PixelMap(size, size)
            )

    def _confidence(self, result: Any) -> float:
        assert self._task.confidence
        return float(np.nan_to_num(self._task.confidence(result), posinf=0))


def _telling(trial: Confidence, held: Confidence) -> int:
    """The pictures in which either finds something."""
    return int(np.count_nonzero(trial.weights + held.weights))


def _measures(trial: Confidence, held: Confidence) -> tuple[np.ndarray, np.ndarray]:
    """A wrong colour order costs confidence and hardly any agreement, which would only add noise."""
    if trial.recipe.color != held.recipe.color and min(trial.agreement, held.agreement) >= STEADY:
        return trial.weights, held.weights
    return trial.scores, held.scores


def _lead(differences: np.ndarray) -> float:
    """In standard errors, as in a paired t-test. Roots are taken, so that many small gains outweigh a large one."""
    roots = np.sign(differences) * np.sqrt(np.abs(differences))
    return float(roots.mean() * np.sqrt(len(roots)) / (roots.std(ddof=1) + 1e-9))
