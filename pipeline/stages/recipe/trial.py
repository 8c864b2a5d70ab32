"""How a network does on some pictures under one recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from pipeline.config.recipes import Recipe
from pipeline.graph.runtime import Session, Tensors, with_arenas
from pipeline.pictures.files import read_picture
from pipeline.pictures.fit import PixelMap
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.tasks.decoder import Decoder
from pipeline.tasks.task import CONFIDENT
from pipeline.verify.samples import noise_picture

STEADY = 0.6  # the self-agreement that a recipe needs in order to win
_NOISE_PICTURES = 3
_SURE_OF_NOISE = 0.9  # as a share of the confidence on the pictures
_CROWD = 10  # a confidence that takes many objects
_SAME = 0.9  # the agreement from which two results are one
_SHIFT = 5  # pixels, which is no multiple of a stride


@dataclass(frozen=True)
class Look:
    """At one picture, and at its mirror image."""

    confidence: float  # the mean of the two
    agreement: float  # between the two
    like_noise: float  # the agreement with what the network makes of noise


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    looks: tuple[Look, ...]
    on_noise: float  # the confidence there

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

    def imagines_more_than(self, other: "Trial") -> bool:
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


class Bench:
    """Runs the bare network. Each picture is looked at once under each recipe."""

    def __init__(
        self,
        model: onnx.ModelProto,
        decoder: Decoder,
        image: str,
        preprocessing: Preprocessing,
        inputs: Tensors,
        pictures: Sequence[Path],
    ) -> None:
        """`inputs` are any that the model takes; the one called `image` is replaced."""
        self.task, self.pictures = decoder.task, pictures
        with with_arenas(True):
            self._session = Session(model, optimise=True)
        self._decoder = replace(decoder, least_score=CONFIDENT)
        self._image, self._preprocessing, self._inputs = image, preprocessing, inputs
        self._frames: dict[Path, np.ndarray] = {}
        self._noise: dict[Recipe, list[Any]] = {}
        self._looks: dict[tuple[Recipe, Path], Look] = {}

    def trial(self, recipe: Recipe, count: int) -> Trial:
        """On the first `count` pictures."""
        if recipe not in self._noise:
            noise = (noise_picture(self._decoder.network, seed) for seed in range(_NOISE_PICTURES))
            self._noise[recipe] = [self._result(recipe, self._preprocessing.to_frame(one)) for one in noise]
        for path in self.pictures[:count]:
            if (recipe, path) not in self._looks:
                self._looks[recipe, path] = self._look(recipe, path)
        looks = tuple(self._looks[recipe, path] for path in self.pictures[:count])
        return Trial(recipe, looks, float(np.mean([*map(self._confidence, self._noise[recipe])])))

    def _look(self, recipe: Recipe, path: Path) -> Look:
        """Where a mirror would change the result, as of text, the picture is shifted instead."""
        if path not in self._frames:
            self._frames[path] = self._preprocessing.to_frame(read_picture(path))
        frame, size, task = self._frames[path], self._decoder.network, self.task
        result = self._result(recipe, frame)
        if not self._confidence(result):
            return Look(0, 1, 0)
        if task.mirrors:
            other = self._result(recipe, frame[:, ::-1], PixelMap.mirror(size))
        else:
            shifted = np.pad(frame, ((0, 0), (_SHIFT, 0), (0, 0)), mode="edge")[:, : size.width]
            other = self._result(recipe, shifted, PixelMap(size, size, offset=(-_SHIFT, 0)))
        return Look(
            (self._confidence(result) + self._confidence(other)) / 2,
            task.agreement([result], [other]),
            task.agreement([result], self._noise[recipe][:1]),
        )

    def _result(self, recipe: Recipe, frame: np.ndarray, back: PixelMap | None = None) -> Any:
        size, preprocessing = self._decoder.network, replace(self._preprocessing, **vars(recipe))
        tensor = preprocessing.as_trained(frame, preprocessing.layout).astype(
            self._inputs[self._image].dtype, copy=False
        )
        with np.errstate(all="ignore"):  # a wrong scaling may overflow
            result = self._decoder(self._session(self._inputs | {self._image: tensor}))
            return self.task.moved(result, back or PixelMap(size, size))

    def _confidence(self, result: Any) -> float:
        assert self.task.confidence
        return float(np.nan_to_num(self.task.confidence(result), posinf=0))
