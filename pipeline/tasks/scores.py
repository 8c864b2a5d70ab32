"""Scores for classes: whether a tensor holds logits or probabilities, and which of its errors matter."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.view import View

ScoreKind = Literal["logits", "probabilities", "labels"]

_UNHEEDED = 0.02
_KEEP_THE_KIND = ops_with(Trait.MOVES | Trait.RESAMPLES | Trait.POOLS) - {"Concat"} | {"Cast", "ReduceMean"}
_KINDS: dict[str, ScoreKind] = {
    **dict.fromkeys(ops_with(Trait.WEIGHTED | Trait.NORMALISES) | {"LogSoftmax"}, "logits"),
    **dict.fromkeys(("HardSigmoid", "Sigmoid", "Softmax"), "probabilities"),
    **dict.fromkeys(("ArgMax", "ArgMin"), "labels"),
}


def kind_by_graph(view: View, name: str) -> ScoreKind | None:
    """By the operator that computes the tensor's values; None where that does not tell."""
    source = view.origin(name, _KEEP_THE_KIND)
    if (node := view.producer(source)) and node.op_type == "Add":  # a bias, or a sum of heads
        return "logits" if "logits" in (kind_by_graph(view, term) for term in view.live_reads(node)) else None
    return _KINDS.get(view.op_of(source))


def kind_by_values(samples: Sequence[np.ndarray]) -> ScoreKind:
    """For a tensor of which the graph does not tell. Rounding can take a probability a little past 1."""
    return (
        "probabilities"
        if all(x.min(initial=0) >= 0 and x.max(initial=0) <= 1.01 for x in samples)
        else "logits"
    )


def probabilities(scores: np.ndarray, kind: ScoreKind) -> np.ndarray:
    """Of scores that each stand alone, as a sigmoid's do."""
    return 1 / (1 + np.exp(-np.clip(scores, -30, 30))) if kind == "logits" else np.clip(scores, 0, 1)


def root_weights(shares: np.ndarray, kind: ScoreKind) -> np.ndarray:
    """For a probe: how fast the roots of these probabilities change with an output that holds them as `kind`."""
    roots = np.sqrt(np.maximum(shares, 1e-9))
    return heeded(shares) * (roots * (1 - shares) / 2 if kind == "logits" else 0.5 / roots)


def heeded(shares: np.ndarray) -> np.ndarray:
    """Near 0 for scores far under any threshold, which are so many that they would outweigh the objects."""
    return shares / (shares + _UNHEEDED)


def random_signs(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.integers(0, 2, shape, np.int8) * np.float32(2) - 1


def class_probe(
    scores: np.ndarray, axis: int, kind: ScoreKind | None, rng: np.random.Generator, kept: Sequence[int] = ()
) -> np.ndarray:
    """Weighs the differences between the logits of likely classes, of which `axis` holds two or more.

    The softmax has a temperature of 2, so that one picture also stands for others with other classes. If any
    classes are `kept`, only their probabilities count.
    """
    are_probabilities = kind == "probabilities"
    logits = np.log(scores + 1e-12) if are_probabilities else scores
    softened = np.exp((logits - logits.max(axis, keepdims=True)) / 2)
    softened /= softened.sum(axis, keepdims=True)
    probe = np.sqrt(softened) * random_signs(scores.shape, rng)
    if kept:
        np.moveaxis(probe, axis, 0)[~np.isin(np.arange(scores.shape[axis]), kept)] = 0
    probe -= softened * probe.sum(axis, keepdims=True)
    return (probe / (scores + 1e-12) if are_probabilities else probe) / np.sqrt(
        scores.size / scores.shape[axis]
    )
