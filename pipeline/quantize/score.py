"""Holds a simulation against the float model."""

from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.accuracy import Score
from pipeline.progress import track
from pipeline.quantize.parallel import each
from pipeline.runtime import Session
from pipeline.tasks import Reader, Result, agreement


def scores(
    model: onnx.ModelProto,
    simulations: Sequence[onnx.ModelProto],
    pictures: Sequence[np.ndarray],
    reader: Reader | None,
) -> list[Score]:
    """One score for each simulation. Only sums and decoded results are kept from one picture to the next."""
    reference, sessions = Session(model, optimise=True), [Session(sim) for sim in simulations]

    def measure(picture: np.ndarray) -> tuple[np.ndarray, list[Result]]:
        runs = [session({reference.inputs[0]: picture}) for session in (reference, *sessions)]
        wanted = [value.astype(np.float64) for value in runs[0].values()]
        squares = [[np.square(value).sum() for value in wanted]]
        squares += [
            [np.square(got - value).sum() for got, value in zip(run.values(), wanted, strict=True)]
            for run in runs[1:]
        ]
        return np.array(squares), [reader.read(run) for run in runs] if reader else []

    total = np.zeros((1 + len(sessions), len(reference.outputs)))
    results = []
    for squares, read in each(measure, track(pictures, "Simulating the NPU")):
        total += squares
        results.append(read)
    errors = np.sqrt(total[1:] / np.where(total[0] > 0, total[0], 1))
    floats, *simulated = zip(*results, strict=True) if reader else [()] * len(total)
    return [
        Score(
            agreement(reader.task, floats, got) if reader else None,
            dict(zip(reference.outputs, row.tolist(), strict=True)),
        )
        for got, row in zip(simulated, errors, strict=True)
    ]
