"""What the simulation of the NPU found, as the manifest records it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """One quantized model against the float model, on pictures that calibration did not see."""

    agreement: float | None  # the task's metric, 0 to 1; None without a task
    errors: dict[str, float]  # by output: the error's RMS as a share of the float output's


@dataclass(frozen=True)
class Blame:
    tensor: str
    op: str
    share: float  # its own part of the output error, apart from what it inherits


@dataclass(frozen=True)
class Accuracy:
    metric: str | None
    pictures: int
    plain: Score  # model.onnx with the toolkit's own ranges
    tuned: Score | None = None  # model.tuned.onnx with ranges.json; None unless it was kept
    tuned_without_ranges: Score | None = None  # what KSNN gets
    blame: tuple[Blame, ...] = ()  # of the plain model, worst first
    int16_layers: tuple[str, ...] = ()  # the smallest set of tensors that would help in hybrid mode
    notes: tuple[str, ...] = ()  # what tuning did
    advice: tuple[str, ...] = ()  # what would help

    @property
    def delivered(self) -> Score:
        """The score of what the scripts convert."""
        return self.tuned or self.plain
