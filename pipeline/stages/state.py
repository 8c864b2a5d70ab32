"""What a stage is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from pipeline.config.recipes import Recipe
from pipeline.config.schema import Config
from pipeline.graph.ports import ImageInput, dtype_of
from pipeline.graph.runtime import Tensors
from pipeline.output.manifest import BeforeNms
from pipeline.portable.preprocessing import Preprocessing
from pipeline.stages.sampling import Sampling
from pipeline.verify.chain import Sampler
from pipeline.verify.claims import Outcome


@dataclass(frozen=True)
class State:
    """The model so far, and what is known of it."""

    config: Config
    sampling: Sampling
    model: onnx.ModelProto
    tail: onnx.ModelProto | None = None
    image: ImageInput | None = None  # None where the model has no image input, or its layout is unknown
    network_image: ImageInput | None = None  # the same input, before any stage put nodes in front of it
    preprocessing: Preprocessing | None = None  # None until the preprocess stage, or without one
    output_form: dict[str, Any] | None = None  # of the outputs as they were before the cut, for the task
    before_nms: BeforeNms | None = None
    names: tuple[str, ...] = ()  # of the task's classes
    task_is_testable: bool = False  # Results that follow the pictures would show that the task is right.
    task_is_borne_out: bool = False  # They do.
    family_recipe: Recipe | None = None  # how the model's family is trained, if it is a known export
    # The pools whose pads the load stage worked out from their size.
    padded_for_one_size: tuple[str, ...] = ()
    # Adds the values of `input.constants` to the bare network's other inputs.
    with_constants: Callable[[Tensors], Tensors] = dict

    def samples(self, model: onnx.ModelProto) -> list[Tensors]:
        """Inputs for a model that takes what this state describes."""
        if self.image and self.preprocessing:
            return self.sampling.of_prepared(model, self.image.name, self.preprocessing)
        return self.sampling.of_network(model)

    def from_pictures(self, baseline: onnx.ModelProto) -> list[tuple[Tensors, Tensors]]:
        """For a few pictures: the inputs of the bare network, and those of this model.

        The first are made by OpenCV and NumPy, as in training, and by no stage's code.
        """
        preprocessing, image, network = self.preprocessing, self.image, self.network_image
        if not (preprocessing and image and network):
            return []
        ours = self.samples(self.model)[0]  # for any other inputs
        weights = {weight.name for weight in baseline.graph.initializer}  # which old exports list as inputs
        types = {info.name: dtype_of(info) for info in baseline.graph.input if info.name not in weights}
        pairs = []
        for frame in self.sampling.frames(preprocessing):
            names = {name: self.config.rename.get(name, name) for name in types}
            theirs = {name: ours[new] for name, new in names.items() if new in ours}
            theirs = self.with_constants(
                theirs | {network.name: preprocessing.as_trained(frame, network.layout)}
            )
            theirs = {name: theirs[name].astype(types[name], copy=False) for name in types}
            pairs.append((theirs, ours | {image.name: preprocessing.to_input(frame)}))
        return pairs

    def after(self, step: "Step") -> "State":
        return replace(self, model=step.outcome.model if step.outcome else self.model, **step.learned)


@dataclass(frozen=True)
class Step:
    # None from a stage that only looks, or was not asked for: it gets no record.
    outcome: Outcome | None = None
    learned: dict[str, Any] = field(default_factory=dict)  # new values for fields of `State`, but for `model`
    warnings: tuple[str, ...] = ()  # advice
    doubts: tuple[str, ...] = ()  # guesses that could make the results wrong
    sampler: Sampler | None = None  # the inputs to check it on, if not those of `State.samples`
