"""Whether scores should leave the NPU as logits or as probabilities."""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.stages.cut.ranges import SCORES, ValueRange, joined

_SATURATED = 7.0  # beyond this logit, give or take a step, 8 bits round a probability to 0 or 1


def errors(tensors: Sequence[Sequence[np.ndarray]]) -> tuple[float, float]:
    """The scores' RMS error in uint8, if the cut is before the Sigmoid and if it is after.

    Each of `tensors` holds one tensor's logits for each sample. Before the Sigmoid, they are an output and
    keep their whole range. After it, they are rounded too, but their range can end where it saturates.
    """
    before = after = 0.0
    for samples in tensors:
        whole = joined(ValueRange().holding(logits) for logits in samples)
        useful = ValueRange(max(whole.low, -_SATURATED), min(whole.high, _SATURATED))
        for logits in samples:
            scores = _sigmoid(logits)
            before += float(np.square(_sigmoid(_stored(logits, whole)) - scores).sum())
            after += float(np.square(_stored(_sigmoid(_stored(logits, useful)), SCORES) - scores).sum())
    count = sum(logits.size for samples in tensors for logits in samples) or 1
    return math.sqrt(before / count), math.sqrt(after / count)


def _stored(values: np.ndarray, span: ValueRange) -> np.ndarray:
    return span.encoding.dequantize(span.encoding.quantize(values))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
