"""Runs the bare network on the calibration pictures, for the stages that test what a config says of it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from pipeline.config.recipes import Recipe
from pipeline.graph.runtime import Session, Tensors, with_arenas
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Fit, PixelMap, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.stages.bound import bound_task
from pipeline.stages.state import State
from pipeline.tasks.decoder import Decoder

MOST_PICTURES = 128
_CACHED_PIXELS = 60_000_000


class Bench:
    def __init__(
        self,
        model: onnx.ModelProto,
        decoder: Decoder | None,
        image: str,
        preprocessing: Preprocessing,
        recipe: Recipe,
        inputs: Tensors,
        pictures: Sequence[Path],
    ) -> None:
        """`recipe` is the config's. `inputs` are any that the model takes; the one called `image` is replaced."""
        self.decoder, self.recipe, self.pictures, self.size = decoder, recipe, pictures, preprocessing.network
        with with_arenas(True):
            self._session = Session(model, optimise=True)
        self._image, self._preprocessing, self._inputs = image, preprocessing, inputs
        self._fitted = lru_cache(_CACHED_PIXELS // (self.size.height * self.size.width))(self._fit)

    def frame(self, recipe: Recipe, path: Path) -> np.ndarray:
        return self._fitted(recipe.fit, path)[0]

    def way_back(self, recipe: Recipe, path: Path) -> PixelMap:
        """Returns the way from the frame to the picture, scaled so that the picture is no larger than the frame."""
        return self._fitted(recipe.fit, path)[1]

    def to_frame(self, recipe: Recipe, picture: np.ndarray) -> np.ndarray:
        return self._preprocessing._replace(fit=recipe.fit).to_frame(picture)

    def inputs(self, recipe: Recipe, frame: np.ndarray) -> Tensors:
        preprocessing = self._preprocessing._replace(**vars(recipe))
        tensor = preprocessing.as_trained(frame, preprocessing.layout)
        return self._inputs | {self._image: tensor.astype(self._inputs[self._image].dtype, copy=False)}

    def outputs(self, recipe: Recipe, frame: np.ndarray) -> Tensors:
        return self._session(self.inputs(recipe, frame))

    def result(self, decoder: Decoder, recipe: Recipe, frame: np.ndarray) -> Any:
        with np.errstate(all="ignore"):  # A wrong scaling may overflow.
            return decoder(self.outputs(recipe, frame))

    def _fit(self, fit: Fit, path: Path) -> tuple[np.ndarray, PixelMap]:
        picture = read_picture(path)
        size = Size(*picture.shape[:2])
        scale = min(1, max(self.size.height, self.size.width) / max(size.height, size.width))
        small = Size(*(max(1, round(side * scale)) for side in picture.shape[:2]))
        preprocessing = self._preprocessing._replace(fit=fit)
        return preprocessing.to_frame(picture), preprocessing.way_back(size).then(
            PixelMap.resize(size, small)
        )


def bench_for(state: State) -> Bench | None:
    """Returns None without pictures, or where they cannot feed the model. `state` is from before the cut."""
    section, image, pictures = state.config.preprocess, state.image, state.sampling.pictures
    if not (section and image and pictures):
        return None
    model, decoder = bound_task(state) or (state.model, None)
    inputs = state.sampling.of_network(model, 0)[0]
    if inputs[image.name].shape[image.axis("c")] != section.channels:
        return None
    preprocessing = section.for_network(
        state.sampling.size(model, image), image.layout, len(inputs[image.name])
    )
    order = np.random.default_rng(0).permutation(len(pictures))[:MOST_PICTURES]
    shuffled = [pictures[at] for at in order]
    return Bench(model, decoder, image.name, preprocessing, Recipe.of(section), inputs, shuffled)
