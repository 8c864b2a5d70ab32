"""Scores for classes: whether a tensor holds logits or probabilities, and which of its errors matter."""

from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class ScoreProbes:
    """Probes that weigh the root of each candidate's score for each class."""

    of_scores: np.ndarray
    of_objectness: np.ndarray
    best_roots: np.ndarray  # of each candidate, by which its box and keypoints count


def score_probes(
    numbers: np.ndarray,
    function: str,
    matters: np.ndarray,
    objectness: tuple[np.ndarray, bool] | None,
    rng: np.random.Generator,
) -> ScoreProbes:
    """The last axis holds the classes, and `matters` weighs them. `objectness` also says whether it is a logit."""
    if function == "softmax":
        shares = softmax(numbers)
    else:
        shares = probabilities(numbers, "logits" if function == "sigmoid" else "probabilities")
    factor, is_logit = objectness or (np.ones(1, np.float32), False)
    factor = probabilities(factor, "logits" if is_logit else "probabilities")
    scores = factor * shares * matters
    roots = np.sqrt(scores) * heeded(scores)

    def log_slope(values: np.ndarray, of_logits: bool) -> np.ndarray:
        return 1 - values if of_logits else 1 / np.maximum(values, 1e-9)

    # This is the gradient by each score's logarithm, which the chain rule takes to the outputs.
    by_log = roots / 2 * random_signs(roots.shape, rng)
    whole = by_log.sum(axis=-1, keepdims=True)
    return ScoreProbes(
        by_log - shares * whole
        if function == "softmax"
        else by_log * log_slope(shares, function == "sigmoid"),
        whole * log_slope(factor, is_logit),
        roots.max(axis=-1, keepdims=True),
    )


def softmax(logits: np.ndarray) -> np.ndarray:
    """Works along the last axis. SciPy has one, but a run that only changes a size must not wait for it to load."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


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
