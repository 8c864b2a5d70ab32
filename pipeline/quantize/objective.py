"""Which errors in the outputs matter, for each task.

A *seed* is a random gradient for the outputs. Averaged over its signs, the square of its product with an error
is the harm that the error does: for a detector, to scores and confident boxes; for a classifier, to the
likely classes; without a task, to each output as a share of its size.
"""

import numpy as np

from pipeline.graph.runtime import Session, Tensors
from pipeline.pictures.fit import Size
from pipeline.quantize.gradients import Backward
from pipeline.quantize.network import Network
from pipeline.tasks import Reader, grid
from pipeline.tasks.dense import channels_first

BOX_WEIGHT = 2.0  # a box that is off by 3% of its size costs about as much AP as 0.3 on its logits
SCORES = 30  # their usual sum over a photo; it makes the harm about the share of agreement that is lost


class Objective:
    def __init__(self, network: Network, reader: Reader | None) -> None:
        self._outputs = [name for name in network.outputs if name in network.floats]
        self._choices = [
            (layer.inputs[0], layer.attribute("axis", 0))
            for layer in network.layers
            if layer.op == "ArgMax" and layer.inputs
        ]
        self._reader = reader
        self._tail: tuple[Session, Backward] | None = None
        if reader and reader.tail:
            tail = Network(reader.tail)
            if tail.fixed and all(layer.op not in ("ArgMax", "TopK") for layer in tail.layers):
                inner = [
                    name for layer in tail.layers for node in layer.nodes for name in node.output if name
                ]
                self._tail = Session(reader.tail, inner), Backward(tail)
            else:
                # No gradient passes a selection. What a detector selects from has an unknown form.
                self._reader = reader if reader.task in ("classify", "segment") else None

    def seeds(self, values: Tensors, rng: np.random.Generator) -> Tensors:
        outputs = {name: values[name] for name in self._outputs}
        found = self._by_task(values, rng) if self._reader else {}
        seeds = {
            name: found[name].astype(np.float32) if name in found else _evenly(value, rng)
            for name, value in outputs.items()
        }
        for name, axis in self._choices:
            if (seed := _classes(values[name], axis, rng)) is not None:
                seeds[name] = seed.astype(np.float32)
        return seeds

    def _by_task(self, values: Tensors, rng: np.random.Generator) -> Tensors:
        assert self._reader
        names = self._outputs
        if self._tail:
            session, backward = self._tail
            values, names = values | session(values), list(backward.network.outputs)
        seeds = {}
        for name in names:
            if (
                values[name].dtype == np.float32
                and (seed := _seed(self._reader, values[name], rng)) is not None
            ):
                seeds[name] = seed.astype(np.float32)
        return dict(backward(values, seeds)) if self._tail else seeds


def _signs(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.integers(0, 2, shape, np.int8) * np.float32(2) - 1


def _evenly(output: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _signs(output.shape, rng) / np.float32(np.linalg.norm(output.ravel()) or 1)


def _seed(reader: Reader, output: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """None for an output that is not the task's."""
    if reader.task == "classify":
        return _classes(output, int(np.argmax(output.shape)), rng) if output.ndim else None
    if reader.task == "segment":
        scores = channels_first(output, reader.network) if output.ndim == 4 else None
        return None if scores is None else _classes(output, 1 if scores.shape == output.shape[1:] else 3, rng)
    if (axis := _row_axis(output.shape, reader.network)) is None:
        return None
    rows = np.moveaxis(output, axis, -1)
    return np.moveaxis(_detections(rows, reader.task != "yolov8", rng), -1, axis)


def _classes(output: np.ndarray, axis: int, rng: np.random.Generator) -> np.ndarray | None:
    """Differences between the logits of likely classes. The odds are softened, to stand for other pictures."""
    if output.shape[axis] < 2:
        return None
    are_odds = output.min() >= 0 and output.max() <= 1.01
    logits = np.log(output + 1e-12) if are_odds else output
    odds = np.exp((logits - logits.max(axis, keepdims=True)) / 2)
    odds /= odds.sum(axis, keepdims=True)
    seed = np.sqrt(odds) * _signs(output.shape, rng)
    seed -= odds * seed.sum(axis, keepdims=True)
    return (seed / (output + 1e-12) if are_odds else seed) / np.sqrt(output.size / output.shape[axis])


def _row_axis(shape: tuple[int, ...], network: Size) -> int | None:
    """The axis along which a detector's output lists a box and its scores."""
    axes = [axis for axis, length in enumerate(shape) if length > 1 and (axis or len(shape) == 2)]
    for axis in sorted(axes, key=shape.__getitem__):
        others = [shape[other] for other in axes if other != axis]
        table = len(others) == 1 and any(
            grid.strides_for(others[0], network, count) for count in (1, 2, 3, 4)
        )
        level = len(others) == 2 and grid.stride_of(Size(*others), network) not in (None, 4)  # 4 holds masks
        if shape[axis] > 4 and (table or level):
            return axis
    return None


def _detections(rows: np.ndarray, objectness: bool, rng: np.random.Generator) -> np.ndarray:
    """The square root of each score, and each box's edges as a share of its size, weighted by its best score."""
    first = 4 + objectness
    boxes, classes = rows[..., :4], np.clip(rows[..., first:], 1e-9, 1)
    present = np.clip(rows[..., 4:5], 1e-9, 1) if objectness else np.float32(1)
    roots = np.sqrt(present * classes)
    best = roots.max(axis=-1, keepdims=True, initial=0)

    seed = _signs(rows.shape, rng)
    seed[..., first:] *= roots / 2
    if objectness:
        seed[..., 4:5] = seed[..., first:].sum(axis=-1, keepdims=True) / present
    seed[..., first:] /= classes
    masks = (rows[..., first:] < -0.01).any(axis=tuple(range(rows.ndim - 1)))  # their weights are no scores
    seed[..., first:][..., masks] = np.sign(seed[..., first:][..., masks]) * best / 4

    if np.median(np.abs(boxes[..., :2])) < 4 and np.abs(boxes).max() > 1.5:  # raw: in cells, and logarithms
        sizes = np.concatenate(
            [np.exp(np.clip(boxes[..., 2:], -2, 8)), np.full_like(boxes[..., 2:], 2)], axis=-1
        )
    else:
        corners = (boxes[..., 2:] >= boxes[..., :2]).mean() > 0.95
        sides = np.maximum(boxes[..., 2:] - boxes[..., :2] * corners, 0.005 * boxes[..., :2].max())
        sizes = np.concatenate([sides, 2 * sides], axis=-1)
    seed[..., :4] *= BOX_WEIGHT * best / sizes
    return seed / np.sqrt(SCORES)
