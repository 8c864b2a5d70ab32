"""The first half of `prep run`: it takes the model through the stages, and writes the float models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime

from pipeline import __version__
from pipeline.config.rules import doubts, idle_keys
from pipeline.config.schema import Config
from pipeline.errors import printable
from pipeline.graph.ports import axes_of, static
from pipeline.output import paths
from pipeline.output.describe import describe
from pipeline.output.folder import (
    sha256,
)
from pipeline.output.manifest import Manifest, Port
from pipeline.routes.tflite.graph import order_of, picked
from pipeline.stages.order import STAGES
from pipeline.stages.sampling import Sampling
from pipeline.stages.state import State, Step
from pipeline.targets.boards import Target, is_adla
from pipeline.verify.chain import Chain


def run_stages(
    config: Config,
    original: onnx.ModelProto,
    pictures: Sequence[Path],
    folder: Path,
    raised: list[str],
    stages: Mapping[str, Callable[[State], Step]] = STAGES,
) -> tuple[State, Chain]:
    """The chain tests each stage's claim, and then compares the last model with the first."""
    state = State(config, Sampling(config, pictures), original)
    chain = Chain(original, folder, may_be_broken=bool(config.edit))
    for name, stage in stages.items():
        step = stage(state)
        state = state.after(step)
        raised += step.doubts
        if step.outcome:
            chain.take(name, step.outcome, step.sampler or state.samples)
        chain.warnings += step.warnings
        chain.doubts += step.doubts
    chain.close(state.tail, lambda: state.samples(state.model)[:1], state.from_pictures(chain.baseline))
    return state, chain


def write_models(state: State, chain: Chain, folder: Path) -> Manifest:
    config, model, image = state.config, state.model, state.image
    (folder / paths.MODEL).write_bytes(model.SerializeToString())
    if state.tail:
        (folder / paths.TAIL).write_bytes(state.tail.SerializeToString())
    inputs, outputs = describe(model, image)
    target = Target(config.target.board, config.target.quantization) if config.target else None
    if is_adla(target):
        inputs, outputs = (tuple(map(_listed_as_in_tflite, ports)) for ports in (inputs, outputs))
    has_fixed_size = image and all(isinstance(axes_of(model, image)[side], int) for side in "hw")
    libraries = {library.__name__: library.__version__ for library in (onnx, onnxruntime, np, cv2)}
    return Manifest(
        versions={"prep": __version__, **libraries},
        source={"name": printable(config.model.path.name), "sha256": sha256(config.model.path)},
        inputs=inputs,
        outputs=outputs,
        stages=tuple(chain.records),
        preprocessing=state.preprocessing if has_fixed_size else None,
        task=config.outputs.task,
        output_form=state.output_form,
        before_nms=state.before_nms,
        names=state.names,
        target=target,
        warnings=(*idle_keys(config), *chain.warnings),
    ).doubted([*doubts(config), *chain.doubts])


def _listed_as_in_tflite(port: Port) -> Port:
    shape = static(port.shape)
    return replace(port, sizes_of_dim=port.sizes_of_dim and shape and picked(shape, order_of(port)))
