"""Measures the accuracy of a plan's points, in one way for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pipeline.commands import evaluate
from pipeline.errors import Refused, quoted
from pipeline.inference.models import Asked, Models, Run
from pipeline.labels.read import Truth, read_truth
from pipeline.labels.scores import METRICS
from pipeline.pictures.files import read_picture
from pipeline.pictures.moves import to_thumbnail
from pipeline.quantize.parallel import each

FEW_PICTURES = 64  # So many or fewer are measured on as their mirror images too.
LONGEST_SIDE = 640  # of the pixels in which results are compared, which bounds the memory of maps


class Measure(Protocol):
    @property
    def metric(self) -> str: ...

    @property
    def pictures(self) -> int: ...

    def __call__(self, models: Models, run: Run) -> float:
        """Returns the accuracy of one of the folder's models, from 0 to 1."""


@dataclass(frozen=True)
class Agreement:
    """Compares results with those of one float model, in the pictures' pixels."""

    metric: str
    files: Sequence[Path]
    wanted: Sequence[Any]

    @classmethod
    def with_float(cls, models: Models, files: Sequence[Path]) -> "Agreement":
        assert models.decoder
        task = models.decoder.task
        metric = task.steadier[0] if task.steadier else task.metric
        return cls(metric, files, _results(models, models.runs["float"], files))

    @property
    def pictures(self) -> int:
        return len(self.files)

    def __call__(self, models: Models, run: Run) -> float:
        assert models.decoder
        task = models.decoder.task
        compare = task.steadier[1] if task.steadier else task.agreement
        return float(np.nan_to_num(compare(self.wanted, _results(models, run, self.files))))


def _results(models: Models, run: Run, files: Sequence[Path]) -> list[Any]:
    decoder = models.decoder
    assert decoder

    def results_in(file: Path) -> list[Any]:
        picture = read_picture(file)
        views = [picture, np.ascontiguousarray(picture[:, ::-1])]
        back = models.way_back(picture)
        back = to_thumbnail(back, min(max(back.target), LONGEST_SIDE))
        count = 2 if decoder.task.mirrors and len(files) <= FEW_PICTURES else 1
        return [decoder.task.moved(decoder(run(models.input_for(view))), back) for view in views[:count]]

    return [result for results in each(results_in, files) for result in results]


@dataclass(frozen=True)
class OnLabels:
    """Gives the task's standard metric, as `prep eval` does."""

    truth: Truth

    @classmethod
    def read(cls, models: Models, data: Path) -> "OnLabels":
        try:
            return cls(read_truth(data, None, evaluate.wanted_by(models.decoding_with(Asked()))))
        except Refused as refusal:
            raise Refused(f"--labels {quoted(data)} cannot be used: {refusal}") from None

    @property
    def metric(self) -> str:
        return METRICS[self.truth.kind]

    @property
    def pictures(self) -> int:
        return len(self.truth.data.pictures)

    def __call__(self, models: Models, run: Run) -> float:
        models = models.decoding_with(Asked(), usual_score=evaluate.LEAST_SCORE)
        scored, _ = evaluate.scored_on(replace(models, runs={"only": run}), self.truth)
        return scored[self.truth.kind]["only"].value
