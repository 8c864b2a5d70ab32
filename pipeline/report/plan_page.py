"""The page of a plan, which draws its frontier: one file that needs no network."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.commands.plan.flow import Plan
from pipeline.commands.plan.points import Point, frontier
from pipeline.errors import Refused, quoted
from pipeline.output.staging import write_file
from pipeline.report import plan as words
from pipeline.report.html import templates

# By this, a later plan knows that it may replace the page.
MARK = '<meta name="generator" content="prep plan">'
_TICKS = 6


@dataclass(frozen=True)
class Axis:
    ticks: list[float]  # round numbers, of which the first and the last are its ends
    start: float  # in the drawing
    end: float

    @classmethod
    def holding(cls, values: list[float], start: float, end: float) -> "Axis":
        rough = (max(values) - min(values) or abs(values[0]) or 1) / _TICKS
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(times for times in (1, 2, 5, 10) if times * unit >= rough)
        first = math.floor(min(values) / step)
        last = max(math.ceil(max(values) / step), first + 1)
        return cls([round(step * at, 12) for at in range(first, last + 1)], start, end)

    def __call__(self, value: float) -> float:
        return round(float(np.interp(value, (self.ticks[0], self.ticks[-1]), (self.start, self.end))), 1)


def require_replaceable(page: Path) -> None:
    if page.exists() and not (page.is_file() and MARK.encode() in page.read_bytes()):
        raise Refused(f"{quoted(page)} exists already, and no plan wrote it; choose another name with -o")


def write_page(plan: Plan, output: Path, page: Path) -> None:
    ranking, allowed = plan.ranking, 1000 / plan.frames_per_second
    best = frontier(ranking.points)
    points: list[Point] = [*ranking.sizes, *best, *plan.finalists]
    slowest = max(point.milliseconds for point in points)
    text = templates.get_template("plan.html").render(
        plan=plan,
        words=words,
        output=output,
        allowed=allowed,
        best=best,
        alone=frontier(ranking.sizes),
        x=Axis.holding([0, slowest, min(allowed, 2 * slowest)], 60, 780),
        y=Axis.holding([100 * point.accuracy for point in points], 350, 20),
    )
    require_replaceable(page)
    write_file(page, text.encode(errors="replace"))
