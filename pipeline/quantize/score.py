"""Compares quantized models with the float model."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx

from pipeline.graph.runtime import Session, Tensors
from pipeline.output.manifest import Score
from pipeline.progress import track
from pipeline.quantize.parallel import each, spaced
from pipeline.tasks.decoder import Decoder

VIEWS = 48  # of the unseen pictures, where they alone don't settle which model is better
# Tuning is worth its time below this agreement, or above this error in an output.
GOOD_AGREEMENT, SMALL_ERROR, SMALL_ERROR_WITHOUT_TASK = 0.99, 0.05, 0.02


def loses(score: Score) -> bool:
    """Whether tuning is worth its time. A few pictures can agree by luck, so a large error counts too."""
    error = max(score.errors.values())
    return (
        error > SMALL_ERROR_WITHOUT_TASK
        if score.agreement is None
        else score.agreement < GOOD_AGREEMENT or error > SMALL_ERROR
    )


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
        chosen = spaced(len(self._pictures), most or len(self._pictures))
        pictures = (self._pictures[at] for at in track(chosen, "Simulating the NPU"))
        return compare(self._reference, list(map(Session, simulations)), pictures, self._decoder)

    def prefers(self, new: tuple[onnx.ModelProto, Score], old: tuple[onnx.ModelProto, Score]) -> bool:
        """Whether the new simulation is better.

        On a few pictures one changed answer can outweigh a much smaller error. So where agreement and error
        point different ways, the agreement on shifted and mirrored views of the pictures decides.
        """
        (gain, closer), count = _gain(new[1], old[1]), len(self._pictures)
        if gain and (gain > 0) != closer and count < VIEWS:
            views = (
                _view(self._pictures[at % count], at // count) for at in track(range(VIEWS), "Looking again")
            )
            gain, closer = _gain(
                *compare(self._reference, [Session(new[0]), Session(old[0])], views, self._decoder)
            )
        return gain > 0 if gain else closer


def compare(
    reference: Session,
    models: Sequence[Callable[[Tensors], Tensors]],
    pictures: Iterable[np.ndarray],
    decoder: Decoder | None,
    *,
    parallel: bool = True,
) -> list[Score]:
    """A score for each model. Only sums and decoded results are kept from one picture to the next."""
    every: list[Callable[[Tensors], Tensors]] = [reference, *models]

    def measure(picture: np.ndarray) -> tuple[np.ndarray, list[object]]:
        runs = [model({reference.inputs[0]: picture}) for model in every]
        wanted = {name: value.astype(np.float64) for name, value in runs[0].items()}
        squares = [[np.square(value).sum() for value in wanted.values()]]
        squares += [[_missed(run[name], value) for name, value in wanted.items()] for run in runs[1:]]
        return np.array(squares), [decoder(run) for run in runs] if decoder else []

    squares, decoded = zip(*(each(measure, pictures) if parallel else map(measure, pictures)), strict=True)
    # Both are by model, the float one first.
    total, results = np.sum(squares, axis=0), list(zip(*decoded, strict=True))
    errors = np.sqrt(total[1:] / np.where(total[0] > 0, total[0], 1))
    return [
        Score(
            decoder.task.agreement(results[0], results[at]) if decoder else None,
            dict(zip(reference.outputs, row.tolist(), strict=True)),
        )
        for at, row in enumerate(errors, 1)
    ]


def _missed(got: np.ndarray, wanted: np.ndarray) -> float:
    """An output of another length, as after NMS, or one that is not finite, counts as all wrong."""
    comparable = got.shape == wanted.shape and np.isfinite(got).all()
    return float(np.square(got - wanted if comparable else wanted).sum())


def _gain(new: Score, old: Score) -> tuple[float, bool]:
    """The gain in agreement, and whether the outputs are closer."""
    return (new.agreement or 0) - (old.agreement or 0), squared_error(new) < squared_error(old)


def _view(picture: np.ndarray, number: int) -> np.ndarray:
    """View 0 is the picture itself."""
    width = 3 if picture.shape[1] <= picture.shape[3] else 2
    shifted = np.roll(picture, (number // 2, number // 2), (width - 1, width))
    return np.ascontiguousarray(np.flip(shifted, width) if number % 2 else shifted)
