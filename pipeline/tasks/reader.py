"""From a model's outputs to a task's result, and from a model to its task."""

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.ports import dtype_of, shape_of, shape_text
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.output.manifest import TaskName
from pipeline.pictures.fit import Size
from pipeline.tasks import dense, detect, grid
from pipeline.tasks.results import Result, Unfit

_DETECTORS = {"yolox": detect.yolox, "yolov5": detect.yolov5, "yolov8": detect.yolov8}


class Reader:
    """Decodes the outputs of a model whose network runs at the size `network`, through `tail` after a cut.

    Detections that score under `score` are dropped. The default is low, so that agreement does not jump when
    one crosses it; COCO AP is scored with 0.01, and `Detections.above` picks those to show.
    """

    def __init__(
        self, task: TaskName, network: Size, tail: onnx.ModelProto | None = None, score: float = 0.05
    ) -> None:
        self.task = task
        self.network = network
        self.score = score
        self.tail = tail
        self._run_tail = None if tail is None else Session(tail)

    def read(self, outputs: Tensors) -> Result:
        """The result for the first picture of the batch."""
        if self._run_tail is not None:
            outputs = self._run_tail(outputs)
        try:
            return _decode(self.task, _arrays(outputs), self.network, self.score)
        except Unfit as wanted:
            given = ", ".join(f"{quoted(name)} {_shape(value)}" for name, value in outputs.items())
            other = _task_of(_arrays(outputs), self.network)
            way_out = f"set it to {quoted(other)}" if other else "choose another task or leave the key out"
            raise Refused(
                f"outputs.task: {quoted(self.task)} takes {wanted}; "
                f"at {self.network} the model gives {given}; {way_out}"
            ) from None


def recognise(model: onnx.ModelProto, network: Size) -> TaskName | None:
    """The task that the outputs' shapes and values point to, from one run; None where they do not."""
    rng = np.random.default_rng(0)
    feeds = {}
    for port in model.graph.input:
        free = iter((network.height, network.width))
        shape = [
            dim if isinstance(dim, int) else next(free, 1) if axis else 1
            for axis, dim in enumerate(shape_of(port) or ())
        ]
        feeds[port.name] = rng.random(shape, np.float32).astype(dtype_of(port))
    try:
        return _task_of(_arrays(Session(model)(feeds)), network)
    except DoesNotRun:
        return None


def _arrays(outputs: Tensors) -> list[np.ndarray]:
    return [value for value in outputs.values() if isinstance(value, np.ndarray)]


def _shape(value: object) -> str:
    return shape_text(value.shape) if isinstance(value, np.ndarray) else "not a tensor"


def _decode(task: TaskName, outputs: list[np.ndarray], network: Size, score: float) -> Result:
    if task == "classify":
        return dense.classify(outputs)
    if task == "segment":
        return dense.segment(outputs, network)
    return _DETECTORS[task](outputs, network, score)


def _task_of(outputs: list[np.ndarray], network: Size) -> TaskName | None:
    task = _by_shape(outputs, network) if outputs else None
    try:
        if task:
            _decode(task, outputs, network, score=1)
    except Unfit:
        return None
    return task


def _by_shape(outputs: list[np.ndarray], network: Size) -> TaskName | None:
    """Only each task's usual form counts here, though its decoder takes others."""
    first = outputs[0]
    if first.ndim == 3 and first.dtype.kind == "f":
        if grid.strides_for(first.shape[1], network, anchors=3) in grid.USUAL:
            return "yolov5"
        if first.shape[2] > first.shape[1] and grid.strides_for(first.shape[2], network) in grid.USUAL:
            return "yolov8"
        if len(outputs) == 1 and grid.strides_for(first.shape[1], network) in grid.USUAL:
            return "yolox"
    if (scores := dense.channels_first(first, network)) is not None:
        # One or three float channels may be a picture or a depth map, and a small map may be a heat map.
        full_size = Size(*scores.shape[1:]) == network and len(scores) not in (1, 3)
        shares = len(scores) > 1 and np.allclose(scores.sum(axis=0), 1, atol=1e-3)
        return "segment" if full_size or shares or first.dtype.kind in "iu" else None
    return "classify" if len(outputs) == 1 and first.ndim > 1 and first[:1].size > 1 else None
