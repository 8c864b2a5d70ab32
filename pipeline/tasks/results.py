"""What a decoder gives for one picture."""

from dataclasses import dataclass

import numpy as np

CONFIDENT = 0.3  # the score from which a detection is shown to people


class Unfit(Exception):
    """The outputs are not those of the task. The message says what it takes."""


@dataclass(frozen=True, eq=False)
class Detections:
    """After class-wise NMS, best first."""

    boxes: np.ndarray  # rows of x1, y1, x2, y2 in the network's pixels, not clipped
    scores: np.ndarray
    classes: np.ndarray

    def above(self, score: float) -> "Detections":
        kept = self.scores >= score
        return Detections(self.boxes[kept], self.scores[kept], self.classes[kept])


@dataclass(frozen=True, eq=False)
class Classes:
    """The five likeliest classes, best first."""

    classes: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True, eq=False)
class Segments:
    labels: np.ndarray  # a class for each cell of the output, height x width


Result = Detections | Classes | Segments
