"""Holds simulations against the float model."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx

from pipeline.graph.runtime import Session
from pipeline.output.accuracy import Score
from pipeline.progress import track
from pipeline.quantize.parallel import each
from pipeline.quantize.trace import spaced
from pipeline.tasks.decoder import Decoder

VIEWS = 48  # of the unseen pictures, where they alone don't settle which model is better


def loses(score: Score) -> bool:
    """Whether tuning is worth its time. A few pictures can agree by luck, so a large error counts too."""
    error = max(score.errors.values())
    return error > 0.02 if score.agreement is None else score.agreement < 0.99 or error > 0.05


def enough(score: Score, loss: float = 0.05) -> bool:
    """Whether no more than this share of the agreement is lost; without a task, of any output."""
    return (max(score.errors.values()) if score.agreement is None else 1 - score.agreement) <= loss


def squared_error(score: Score) -> float:
    return sum(error**2 for error in score.errors.values())


class Judge:
    def __init__(
        self, model: onnx.ModelProto, pictures: Sequence[np.ndarray], decoder: Decoder | None
    ) -> None:
        self._reference, self._pictures, self._decoder = Session(model, optimise=True), pictures, decoder

    def scores(self, *simulations: onnx.ModelProto, most: int | None = None) -> list[Score]:
        chosen = spaced(range(len(self._pictures)), most or len(self._pictures))
        return self._scores(simulations, (self._pictures[at] for at in track(chosen, "Simulating the NPU")))

    def prefers(self, new: tuple[onnx.ModelProto, Score], old: tuple[onnx.ModelProto, Score]) -> bool:
        """Whether the new simulation is better.

        On a few pictures one changed answer can outweigh a much smaller error. So where agreement and error
        point different ways, the agreement on shifted and mirrored views of the pictures decides.
        """
        (gain, closer), count = _compared(new[1], old[1]), len(self._pictures)
        if gain and (gain > 0) != closer and count < VIEWS:
            views = (
                _view(self._pictures[at % count], at // count) for at in track(range(VIEWS), "Looking again")
            )
            gain, closer = _compared(*self._scores((new[0], old[0]), views))
        return gain > 0 if gain else closer

    def _scores(self, simulations: Sequence[onnx.ModelProto], pictures: Iterable[np.ndarray]) -> list[Score]:
        """Only sums and decoded results are kept from one picture to the next."""
        reference, decoder = self._reference, self._decoder
        sessions = [reference, *map(Session, simulations)]

        def measure(picture: np.ndarray) -> tuple[np.ndarray, list[object]]:
            runs = [session({reference.inputs[0]: picture}) for session in sessions]
            wanted = [value.astype(np.float64) for value in runs[0].values()]
            squares = [[np.square(value).sum() for value in wanted]]
            squares += [list(map(_missed, run.values(), wanted)) for run in runs[1:]]
            return np.array(squares), [decoder(run) for run in runs] if decoder else []

        total, results = np.zeros((len(sessions), len(reference.outputs))), []
        for squares, read in each(measure, pictures):
            total += squares
            results.append(read)
        errors = np.sqrt(total[1:] / np.where(total[0] > 0, total[0], 1))
        return [
            Score(
                decoder.task.agreement([read[0] for read in results], [read[at] for read in results])
                if decoder
                else None,
                dict(zip(reference.outputs, row.tolist(), strict=True)),
            )
            for at, row in enumerate(errors, 1)
        ]


def _missed(got: np.ndarray, wanted: np.ndarray) -> float:
    """An output of another length, as after NMS, or one that is not finite, counts as all wrong."""
    comparable = got.shape == wanted.shape and np.isfinite(got).all()
    return float(np.square(got - wanted if comparable else wanted).sum())


def _compared(new: Score, old: Score) -> tuple[float, bool]:
    """The gain in agreement, and whether the outputs are closer."""
    return (new.agreement or 0) - (old.agreement or 0), squared_error(new) < squared_error(old)


def _view(picture: np.ndarray, number: int) -> np.ndarray:
    """View 0 is the picture itself."""
    width = 3 if picture.shape[1] <= picture.shape[3] else 2
    shifted = np.roll(picture, (number // 2, number // 2), (width - 1, width))
    return np.ascontiguousarray(np.flip(shifted, width) if number % 2 else shifted)
