"""Reads the times that `run_model --repeat` printed on a board, and sets them beside the prediction."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, read_manifest
from pipeline.portable.npu_litert import ON_CPU
from pipeline.portable.running import STEPS
from pipeline.targets.timing.estimate import estimate

NPU = "NPU"
Finding = Literal["within", "slower", "faster", "not-on-the-npu", "no-prediction"]


@dataclass(frozen=True)
class MeasuredTime:
    steps: dict[str, float]  # milliseconds, of the log's last run
    total: float
    predicted: float | None  # for the NPU's step; None for a chip without times
    predicted_range: tuple[float, float] | None
    finding: Finding
    notes: tuple[str, ...] = ()


def compare_time(out: Path, log: str, title: str) -> MeasuredTime:
    """The prediction is made anew, so that an older folder gets today's too. `title` names the log."""
    manifest = read_manifest(out)
    if not (target := manifest.target):
        raise Refused(
            f"{quoted(out)} was not prepared for a board, so it has no time; add [target], and {AGAIN}"
        )
    found = re.findall(rf"\btime ({'|'.join(STEPS)}) (\d+\.\d+) ms", log)
    steps = {name: float(time) for name, time in found[-len(STEPS) :]}
    if tuple(steps) != STEPS:
        raise Refused(
            f'{title} does not hold the four lines that begin with "time"; on the board, run '
            "`c/run_model model.nb photo.jpg --repeat 100 > times.log 2>&1`"
        )
    model = read_model(out / (manifest.accuracy.with_ranges.model if manifest.accuracy else paths.MODEL))
    speed = estimate(model, target.chip.timing, manifest.int16) if target.chip.timing else None
    predicted, bounds = (speed.milliseconds, speed.milliseconds_range) if speed else (None, None)
    finding: Finding = "not-on-the-npu" if ON_CPU in log else _finding(steps[NPU], bounds)
    return MeasuredTime(steps, round(sum(steps.values()), 2), predicted, bounds, finding)


def _finding(measured: float, bounds: tuple[float, float] | None) -> Finding:
    if not bounds:
        return "no-prediction"
    return "slower" if measured > bounds[1] else "faster" if measured < bounds[0] else "within"
