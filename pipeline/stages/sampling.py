"""The inputs on which each stage's model is checked, made as the config says the model takes them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from pipeline.config.schema import Config, InputSection
from pipeline.errors import Refused
from pipeline.graph.layout import settle
from pipeline.graph.ports import ImageInput, dtype_of, shapes, static
from pipeline.graph.runtime import Tensors
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import PixelMap, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.verify.samples import Lengths, lengths_for, noise, noise_in_range, noise_input, noise_picture

CHECKED_PICTURES = 2
TYPICAL_PICTURES = 8


class Sampling:
    def __init__(self, config: Config, pictures: Sequence[Path]) -> None:
        self._config, self._input, self.pictures = config, config.input or InputSection(), pictures
        height, width = self._input.height, self._input.width
        # For free axes: the size that the config asks for, then the size that the model had.
        self._sizes = [Size(height, width)] if isinstance(height, int) and isinstance(width, int) else []

    def lengths(self, model: onnx.ModelProto) -> Lengths:
        return lengths_for(model, self._sizes, (2, 1) if isinstance(self._input.batch, str) else (1, 2))

    def size(self, model: onnx.ModelProto, image: ImageInput) -> Size:
        """Returns the size of the image in the samples."""
        return Size(*(self.lengths(model)[image.name][image.axis(side)] for side in "hw"))

    def typical(self, model: onnx.ModelProto) -> list[Tensors]:
        """Returns inputs to measure the bare network's values on: pictures, or noise where there are none."""
        samples = self.of_network(model, TYPICAL_PICTURES)
        return samples[1:] if self._config.calibration else samples

    def of_network(self, model: onnx.ModelProto, pictures: int = CHECKED_PICTURES) -> list[Tensors]:
        """Returns inputs for a model that still takes what it was trained on."""
        lengths = self.lengths(model)
        return self._samples(model, lengths, self._as_trained(model, lengths), pictures)

    def of_prepared(self, model: onnx.ModelProto, name: str, preprocessing: Preprocessing) -> list[Tensors]:
        """Returns inputs for a model whose input `name` takes what `preprocessing` says."""
        return self._samples(model, self.lengths(model), (name, preprocessing), CHECKED_PICTURES)

    def of_resized(self, old: onnx.ModelProto, image: ImageInput, model: onnx.ModelProto) -> list[Tensors]:
        """Axes that were just freed must take their old length, and twice that."""
        shape = shapes(model)[image.name]
        if model is old or static(shape) is not None:
            if not self._config.preprocess:
                return noise_in_range(model, self.lengths(model), 2, first=1)
            return self.of_network(model, 1 if self.pictures else 0)[-1:]
        before = self.lengths(old)
        sides = dict(zip(image.layout, before[image.name], strict=True))
        self._sizes.append(Size(sides["h"], sides["w"]))
        samples = []
        for times in (1, 2):
            lengths = self.lengths(model) if len(before) > 1 else {}
            lengths[image.name] = tuple(
                dim if isinstance(dim, int) else length * (1 if letter == "c" else times)
                for letter, dim, length in zip(image.layout, shape, before[image.name], strict=True)
            )
            samples.append(noise(model, lengths, times))
        return samples

    def at_both_sizes(
        self, old: onnx.ModelProto, new: onnx.ModelProto
    ) -> Iterator[list[tuple[Tensors, PixelMap]]]:
        """Yields, for each of a few pictures and each model, its inputs, and the way back to the picture."""
        if not self.pictures:
            return
        lengths = [self.lengths(model) for model in (old, new)]
        images = [
            image for pair in zip((old, new), lengths, strict=True) if (image := self._as_trained(*pair))
        ]
        others = [noise(model, shape, 0) for model, shape in zip((old, new), lengths, strict=True)]
        for path in self.pictures[:TYPICAL_PICTURES] if len(images) == 2 else ():
            picture, both = read_picture(path), []
            for given, (name, preprocessing) in zip(others, images, strict=True):
                tensor = preprocessing.to_input(preprocessing.to_frame(picture))
                inputs = given | {name: tensor.astype(given[name].dtype)}
                both.append((inputs, preprocessing.way_back(Size(*picture.shape[:2]))))
            yield both

    def frames(self, preprocessing: Preprocessing) -> list[np.ndarray]:
        """Makes frames from the picture files, or from a noise picture of an odd size where there are none."""
        pictures = [read_picture(path) for path in self.pictures[:CHECKED_PICTURES]]
        return [preprocessing.to_frame(picture) for picture in pictures or [noise_picture(Size(301, 467), 0)]]

    def _samples(
        self, model: onnx.ModelProto, lengths: Lengths, image: tuple[str, Preprocessing] | None, pictures: int
    ) -> list[Tensors]:
        if image is None:
            return noise_in_range(model, lengths, 2)
        name, preprocessing = image
        inputs = noise(model, lengths, 0)
        frames = (preprocessing.to_frame(read_picture(path)) for path in self.pictures[:pictures])
        tensors = [noise_input(preprocessing, 0), *map(preprocessing.to_input, frames)]
        return [inputs | {name: tensor.astype(inputs[name].dtype, copy=False)} for tensor in tensors]

    def _as_trained(self, model: onnx.ModelProto, lengths: Lengths) -> tuple[str, Preprocessing] | None:
        """Returns None where the config does not fit the model; the stage that needs it to fit says why."""
        if not (section := self._config.preprocess):
            return None
        try:
            image, _ = settle(model, self._input.name, self._input.layout)
        except Refused:
            return None
        axes = dict(zip(image.layout, lengths[image.name], strict=True))
        floats = all(dtype_of(info).kind == "f" for info in model.graph.input if info.name == image.name)
        if axes["c"] != section.channels or not floats:
            return None
        preprocessing = section.for_network(Size(axes["h"], axes["w"]), image.layout, axes["n"])
        return image.name, preprocessing._replace(apply="host")
