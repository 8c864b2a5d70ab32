"""Decoders that give a class to the whole picture, or to each part of it."""

from collections.abc import Sequence

import numpy as np

from pipeline.pictures.fit import Size
from pipeline.tasks.results import Classes, Segments, Unfit


def classify(outputs: Sequence[np.ndarray]) -> Classes:
    """The first output with a logit or probability for each class. A lone score is that of class 1."""
    for output in outputs:
        scores = (output[0] if output.ndim > 1 and len(output) else output).squeeze()
        if scores.ndim <= 1 and scores.size and output.dtype.kind == "f":
            probabilities = _probabilities(scores.astype(np.float64).ravel())
            best = np.argsort(-probabilities, kind="stable")[:5]
            return Classes(best, probabilities[best])
    raise Unfit("1 x classes")


def segment(outputs: Sequence[np.ndarray], network: Size) -> Segments:
    """The first output that is a map of the input at any stride: class scores in either layout, or labels."""
    for output in outputs:
        if (scores := channels_first(output, network)) is not None:
            labels = scores.argmax(axis=0) if len(scores) > 1 else _labels(scores[0])
            return Segments(labels.astype(np.min_scalar_type(labels.max())))
    raise Unfit(
        "1 x classes x height x width in either layout, or a map of labels, in the input's proportions"
    )


def channels_first(output: np.ndarray, network: Size) -> np.ndarray | None:
    """The first picture's map as channels x height x width; None if the output is no such map."""
    if output.ndim == 4:
        forms = [output[0], output[0].transpose(2, 0, 1)]
    elif output.ndim in (2, 3):
        forms = [output.reshape(-1, *output.shape[-2:])[:1]] if output.size else []
    else:
        return None
    errors = [_out_of_proportion(Size(*form.shape[1:]), network) for form in forms]
    return forms[int(np.argmin(errors))] if errors and min(errors) <= 1 else None


def _out_of_proportion(size: Size, network: Size) -> float:
    """In cells of the shorter side, which a stride may have rounded either way."""
    if min(size.height, size.width) < 2:
        return np.inf
    return abs(size.height * network.width - size.width * network.height) / (network.height + network.width)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    if _are_probabilities(scores):
        return scores if len(scores) > 1 else np.array([1 - scores[0], scores[0]])
    logits = scores if len(scores) > 1 else np.array([0, scores[0]])
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()


def _labels(plane: np.ndarray) -> np.ndarray:
    """One channel holds labels, or the probability or logit of the foreground."""
    if plane.dtype.kind != "f" or (plane.min() >= 0 and (plane == np.rint(plane)).all()):
        return np.maximum(plane.astype(np.int64), 0)
    return (plane > (0.5 if _are_probabilities(plane) else 0)).astype(np.int64)


def _are_probabilities(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1.01)  # 8 bits can round 1 up a little
