"""Runs the stages that a config asks for, in the one order that is right."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from pipeline import limits
from pipeline.config import resolve
from pipeline.config.schema import CameraSection, Config, InputSection
from pipeline.errors import Refused, quoted
from pipeline.graph.ports import ImageInput, axes_of, dtype_of, shape_text, shapes
from pipeline.graph.runtime import Session, Tensors
from pipeline.output.manifest import StageRecord
from pipeline.pictures.fit import Size
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.stages import camera, edit, fold, layout, load, preprocess, rename
from pipeline.stages.cut import range_warnings
from pipeline.stages.cut import stage as cut
from pipeline.stages.lower import stage as lower
from pipeline.stages.size import stage as size
from pipeline.targets import acuity as toolkits
from pipeline.targets.boards import Target
from pipeline.targets.layer_names import confused
from pipeline.tasks import Reader
from pipeline.verify.chain import Chain
from pipeline.verify.claims import Outcome
from pipeline.verify.sampling import Sampling

_CUT_PICTURES = 8  # on which ranges are measured


@dataclass(frozen=True)
class Prepared:
    model: onnx.ModelProto
    tail: onnx.ModelProto | None
    image: ImageInput | None  # None where no section speaks of one
    preprocessing: Preprocessing | None  # None without [preprocess], or at a free size
    records: tuple[StageRecord, ...]
    warnings: tuple[str, ...]


def run_stages(config: Config, original: onnx.ModelProto, pictures: list[Path], folder: Path) -> Prepared:
    """Each stage's model is written under `folder`."""
    run = _Run(config, Chain(original, folder), Sampling(config, pictures))
    chain = run.chain
    chain.take_first("load", load.apply(original), run.sampling.of_network, edits_follow=bool(config.edit))
    if config.edit:
        chain.take("edit", edit.apply(chain.model, resolve.edits(config)), run.sampling.of_network)
    run.layout()
    run.size()
    run.fold()
    run.cut()
    run.preprocess()
    run.camera()
    if config.target:
        chain.take("lower", lower.apply(chain.model), run.samples)
    run.rename()
    if config.target:
        chain.warnings += confused(chain.model.graph)
    run.close()
    fixed = run.image and all(isinstance(axes_of(chain.model, run.image)[side], int) for side in "hw")
    preprocessing = run.preprocessing if fixed else None
    return Prepared(
        chain.model, chain.tail, run.image, preprocessing, tuple(chain.records), tuple(chain.warnings)
    )


@dataclass
class _Run:
    """Gives each stage its part of the config. `image` and `preprocessing` describe the present model's input."""

    config: Config
    chain: Chain
    sampling: Sampling
    image: ImageInput | None = None
    preprocessing: Preprocessing | None = None
    network_image: ImageInput | None = None  # the bare network's input

    def samples(self, model: onnx.ModelProto) -> list[Tensors]:
        return self.sampling.of_prepared(model, self.image.name if self.image else "", self.preprocessing)

    def layout(self) -> None:
        config, model = self.config, self.chain.model
        asked = config.input or InputSection()
        try:
            self.image, evidence = layout.settle(model, asked.name, asked.layout)
        except Refused:
            if config.input or config.camera or config.preprocess or config.target or config.outputs.task:
                raise
            return
        self.network_image = self.image
        self.chain.take("layout", Outcome(model, notes=(evidence,)), self.samples)
        _require_fitting(config, model, self.image)

    def size(self) -> None:
        if not self.image:
            return
        asked, model = self.config.input or InputSection(), self.chain.model
        axes = axes_of(model, self.image)
        batch = asked.batch or (None if isinstance(axes["n"], int) else 1)
        if not (asked.height or asked.width or batch):
            return
        outcome = size.apply(model, self.image, height=asked.height, width=asked.width, batch=batch)
        self.chain.take("size", outcome, partial(self.sampling.of_resized, model, self.image))

    def fold(self) -> None:
        names = self.config.outputs.cut if isinstance(self.config.outputs.cut, list) else []
        self.chain.take(
            "fold", fold.apply(self.chain.model, {*names, *self.config.rename}), self.sampling.of_network
        )

    def cut(self) -> None:
        outputs, model = self.config.outputs, self.chain.model
        if not (outputs.cut or outputs.task or self.config.target):
            return
        samples = self.sampling.of_network(model, _CUT_PICTURES)
        samples = samples[1:] if self.config.calibration else samples  # pictures alone, where there are any
        if outputs.task and self.image:  # refuses a task that the outputs do not fit
            axes = dict(zip(self.image.layout, samples[0][self.image.name].shape, strict=True))
            Reader(outputs.task, Size(axes["h"], axes["w"]), None).read(Session(model)(samples[0]))
        if outputs.cut:
            self.chain.take("cut", cut.apply(model, outputs.cut, samples), self.sampling.of_network)
        self.chain.warnings += range_warnings(self.chain.model, samples)

    def preprocess(self) -> None:
        if not (self.image and (section := self.config.preprocess)):
            return
        axes = dict(
            zip(self.image.layout, self.sampling.lengths(self.chain.model)[self.image.name], strict=True)
        )
        colour = CameraSection(color=self.config.camera.color if self.config.camera else None)
        self.preprocessing = resolve.preprocessing(
            section, colour, Size(axes["h"], axes["w"]), self.image.layout, axes["n"]
        )
        if target := self.config.target:
            toolkits.check(self.preprocessing, Target(target.board, target.quantization))
        self.chain.take(
            "preprocess", preprocess.apply(self.chain.model, self.image, self.preprocessing), self.samples
        )

    def camera(self) -> None:
        if not (self.image and (section := self.config.camera)):
            return
        model, image, preprocessing = self.chain.model, self.image, self.preprocessing
        axes = axes_of(model, image)
        limits.require_small_input(
            "camera", [axes["n"], axes["c"], section.height or axes["h"], section.width or axes["w"]]
        )
        fit = resolve.fit(self.config.preprocess)
        pad = np.array([fit.pad], np.float32)
        self.image = ImageInput(image.name, section.layout or image.layout)
        if preprocessing:
            pad = pad if preprocessing.apply == "graph" else preprocessing.normalise(pad)
            frame = Size(
                section.height or preprocessing.frame.height, section.width or preprocessing.frame.width
            )
            self.preprocessing = replace(preprocessing, frame=frame, layout=self.image.layout)
        outcome = camera.apply(
            model,
            image,
            height=section.height,
            width=section.width,
            layout=self.image.layout,
            fit=fit,
            pad=pad,
        )
        self.chain.take("camera", outcome, self.samples)

    def rename(self) -> None:
        names, chain = self.config.rename, self.chain
        if not (names or self.config.model.name):
            return
        outcome = rename.apply(chain.model, names, self.config.model.name, chain.tail)
        if self.image:
            self.image = replace(self.image, name=names.get(self.image.name, self.image.name))
        chain.take("rename", outcome, self.samples)
        chain.tail = chain.tail and rename.renamed(chain.tail, names)

    def close(self) -> None:
        """The baseline gets each picture by OpenCV and NumPy, as in training, and through no claim's feed."""
        chain, preprocessing, pairs = self.chain, self.preprocessing, []
        if preprocessing and self.image and (network := self.network_image):
            rest = self.samples(chain.model)[0]
            types = {info.name: dtype_of(info) for info in chain.baseline.graph.input}
            others = {
                name: rest[new] for name in types if (new := self.config.rename.get(name, name)) in rest
            }
            for frame in self.sampling.frames(preprocessing):
                trained = others | {network.name: preprocessing.as_trained(frame, network.layout)}
                trained = {name: value.astype(types[name], copy=False) for name, value in trained.items()}
                pairs.append((trained, rest | {self.image.name: preprocessing.to_input(frame)}))
        chain.close(lambda: self.samples(chain.model)[:1], pairs)


def _require_fitting(config: Config, model: onnx.ModelProto, image: ImageInput) -> None:
    """Refuses, before any long work, a config that this model's input cannot meet."""
    asked, axes = config.input or InputSection(), axes_of(model, image)
    subject = f"{quoted(image.name)} ({shape_text(shapes(model)[image.name])})"
    if (section := config.preprocess) and isinstance(axes["c"], int) and axes["c"] != section.channels:
        way_out = {1: 'use "gray"', 3: 'use "rgb" or "bgr"'}.get(axes["c"], "prep prepares one or three")
        raise Refused(
            f"preprocess.color: {subject} has {axes['c']} channels, not {section.channels}; {way_out}"
        )
    if not (config.target or config.calibration):
        return
    needs = "[target]" if config.target else "[calibration]"
    for key, length in (("height", asked.height or axes["h"]), ("width", asked.width or axes["w"])):
        if not isinstance(length, int):
            raise Refused(
                f"input.{key}: {subject} has a free {key}, and {needs} needs a fixed one; set a number"
            )
    if not isinstance(axes["c"], int):
        raise Refused(f"model.path: {subject} has a free number of channels; export it with a fixed one")
    if config.calibration and (asked.batch or (axes["n"] if isinstance(axes["n"], int) else 1)) != 1:
        raise Refused("input.batch: calibration files hold one picture each; set input.batch = 1")
    if config.target and (others := [info.name for info in model.graph.input if info.name != image.name]):
        raise Refused(
            f"target: the model also has the input {', '.join(map(quoted, others))}, and prep converts models "
            "whose only input is the image; export it with that value as a constant, or remove [target]"
        )
