"""What a task has to provide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from pipeline.codegen.values import Value
from pipeline.pictures.fit import Size
from pipeline.tasks.scores import ScoreKind

Form = TypeVar("Form")
Result = TypeVar("Result")
Setting = str | int | float | list[float]

IMAGENET: dict[str, Setting] = {"divide_by": 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


class UnfitOutputs(Exception):
    """The outputs are not those of the task. The message says what it takes."""


@dataclass(frozen=True)
class Preset:
    """How a family of networks is usually trained, for `prep init` to propose."""

    source: str  # whose habits these are
    side: int  # for a model whose size is free
    preprocess: dict[str, Setting]  # the keys of [preprocess]
    is_standard: bool = False  # the whole family is trained so, whatever a model's layout or weights suggest


@dataclass(frozen=True)
class OutputSamples:
    """What an output's form is decided from."""

    network: Size
    runs: Sequence[Sequence[np.ndarray]]  # the model's outputs, for each of a few samples
    score_kinds: Sequence[ScoreKind | None]  # for each output, what the graph says of its values

    @property
    def outputs(self) -> Sequence[np.ndarray]:
        """Those of one sample, for their shapes and types."""
        return self.runs[0]


@dataclass(frozen=True, kw_only=True)
class Task(Generic[Form, Result]):
    """`Form` says how one model lays out and scales its outputs. `Result` is what it finds in one picture."""

    name: str
    preset: Preset

    # Recognising it
    is_usual: Callable[[OutputSamples], bool]  # whether the outputs point to this task without being told
    form: type[Form]  # a frozen dataclass, which the manifest stores
    find_form: Callable[[OutputSamples], Form]  # raises UnfitOutputs

    # Decoding it. `to_parts` is a program, which runs here and is also written into the host code.
    to_parts: Callable[[Form, Sequence[Value], Size], dict[str, Value]]
    to_result: Callable[[Sequence[np.ndarray], float], Result]  # from the parts, and the least score
    host_decoder: str  # what does the work of `to_result` on the board, in decode.c and decode.py

    # Scoring a quantized model's results against the float model's
    metric: str
    agreement: Callable[[Sequence[Result], Sequence[Result]], float]  # from 0 to 1; 1 where both are empty
    too_little: Callable[[Sequence[Result]], str | None]  # how the float results fall short of a fair test
    is_empty: Callable[[Result], bool] = lambda _: False  # it shows nothing that 8 bits could lose
    lost_classes: Callable[
        [Sequence[Result], Sequence[Result]], list[int]
    ]  # too rare for `agreement` to feel

    # Showing it
    describe: Callable[[Result], str]
    draw: Callable[[np.ndarray, Result], None]  # onto an RGB picture at the network's size

    # Tuning: by the place of each output that the task reads, a probe as quantize/sensitivity.py defines it
    probes: Callable[[Form, Sequence[np.ndarray], np.random.Generator], dict[int, np.ndarray]]
