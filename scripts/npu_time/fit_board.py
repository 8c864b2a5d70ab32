"""Fits the step from the compiler's cycles to a VIM3's time, and shows its error on families that the fit did not see.

    python -m scripts.npu_time.fit_board TIMES.csv [--models DIR] [--write]

TIMES.csv has YOLOBench's times on a VIM3, in the columns network_and_side and milliseconds. networks.csv, beside this
file, has what prep estimates for some of those networks and for those in PUBLISHED. --models computes that table anew
from ONNX files that are named as its rows. --write stores the factors for prep.
"""

import argparse
import csv
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from scipy.optimize import least_squares

from pipeline.graph.model_file import read_model
from pipeline.stages import fold, load
from pipeline.stages.lower.stage import lower
from pipeline.targets.chips import A311D_TIMING
from pipeline.targets.timing.board import PRODUCTS, TERMS, BoardFactors, class_of, products_in
from pipeline.targets.timing.costs import RATES, cycles_of
from pipeline.targets.timing.plan import Step, steps_of

TABLE = Path(__file__).with_name("networks.csv")
TIMING = A311D_TIMING
FACTORS = RATES / (TIMING.board_factors or "")
# Milliseconds in uint8 on an A311D, as the Tengine, Paddle Lite, Mesa and TIM-VX projects and Khadas publish them.
PUBLISHED = {
    "inception_v3": [20.5],
    "mobilenet_v1": [4.3, 5.1, 6.4, 6.6],
    "mobilenet_v2": [5.2, 6.9],
    "resnet18": [5.5],
    "resnet50": [14.6, 17.6],
    "squeezenet": [2.6, 2.95],
    "vgg16": [18.7],
    "yolov3": [78.6],
    "yolov5s": [68.3, 68.9],
    "yolox_s": [55.2],
}
PUBLISHED_WEIGHT = 3  # Each counts as so many of YOLOBench's rows, which are many and much alike.


@dataclass(frozen=True)
class Measured:
    """Each array has a row for each network."""

    families: np.ndarray
    terms: np.ndarray  # a column for each of TERMS
    is_int16: np.ndarray
    cycles: np.ndarray  # that the board took

    def predicted(self, numbers: np.ndarray) -> np.ndarray:
        """`numbers` has the factor of each term, and then that of int16."""
        return self.terms @ numbers[:-1] * np.where(self.is_int16, numbers[-1], 1)

    def fitted(self, rows: np.ndarray) -> np.ndarray:
        """Minimises the squared logarithms of predicted over measured, on these rows."""
        scales = np.append(self.cycles.mean() / self.terms.mean(0), 1)
        weights = np.sqrt(np.where(self.is_int16, 1, PUBLISHED_WEIGHT))

        def misses(shares: np.ndarray) -> np.ndarray:
            return (np.log(self.predicted(shares * scales) / self.cycles) * weights)[rows]

        return least_squares(misses, np.full(len(scales), 0.3), bounds=(0, np.inf)).x * scales

    def held_out(self) -> np.ndarray:
        """Returns predicted over measured for each row, from a fit without that row's family."""
        ratios = np.empty(len(self.cycles))
        for family in np.unique(self.families):
            own = self.families == family
            ratios[own] = (self.predicted(self.fitted(~own)) / self.cycles)[own]
        return ratios


def terms_of(steps: Iterable[Step]) -> list[int]:
    terms = Counter[str]()
    for step in steps:
        cycles = cycles_of(step.work, TIMING)
        terms.update({class_of(step.work): cycles, PRODUCTS: round(products_in(step.work, cycles, TIMING))})
    return [terms[name] for name in TERMS]


def write_table(steps: Iterable[tuple[str, list[Step]]]) -> None:
    rows = [["network", *TERMS], *([name, *map(str, terms_of(own))] for name, own in steps)]
    TABLE.write_text("".join(",".join(row) + "\n" for row in rows))


def lowered(file: Path) -> onnx.ModelProto:
    """The measured networks went through the toolkit as they were, so there is no speed stage here."""
    return lower(fold.apply(load.apply(read_model(file)).model).model)[0]


def read_measured(times: Path) -> Measured:
    _, *table = csv.reader(TABLE.read_text().splitlines())
    known = {
        row["network_and_side"]: [float(row["milliseconds"])]
        for row in csv.DictReader(times.read_text().splitlines())
    }
    names = [name for name, *_ in table]
    return Measured(
        np.array([name if name in PUBLISHED else re.findall(r"yolo6.|yolo\d", name)[0] for name in names]),
        np.array([terms for _, *terms in table], float),
        np.array([name not in PUBLISHED for name in names]),
        np.array([np.median((known | PUBLISHED)[name]) for name in names]) / TIMING.cost(1),
    )


def factors_for(measured: Measured) -> BoardFactors:
    """The range in 16 bits holds nine rows in ten. In 8 bits it holds all, since they are few."""
    *factors, int16 = (
        float(f"{number:.3g}") for number in measured.fitted(np.ones(len(measured.cycles), bool))
    )
    actual, wide = 1 / measured.held_out(), measured.is_int16
    in_8_bits, in_16_bits = np.percentile(actual[~wide], [0, 100]), np.percentile(actual[wide], [5, 95])
    return BoardFactors(
        dict(zip(TERMS, factors, strict=True)), int16, tuple(in_8_bits.round(2)), tuple(in_16_bits.round(2))
    )


def show(measured: Measured) -> None:
    ratios, wide = measured.held_out(), measured.is_int16
    groups = {str(family): measured.families == family for family in np.unique(measured.families[wide])}
    groups |= {"all of YOLOBench": wide, "published, in uint8": ~wide, "all": np.ones_like(wide)}
    print(
        "| Left out of the fit | Rows | Median error | Within 25% | Predicted over measured |\n|---|---|---|---|---|"
    )
    for name, rows in groups.items():
        errors = abs(ratios[rows] - 1)
        spread = f"{ratios[rows].min():.2f} to {ratios[rows].max():.2f}"
        print(
            f"| {name} | {rows.sum()} | {np.median(errors):.1%} | {(errors <= 0.25).mean():.0%} | {spread} |"
        )
    print(
        *(f"{name} {ratio:.2f}" for name, ratio in zip(measured.families[~wide], ratios[~wide], strict=True)),
        sep=", ",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("times", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if arguments.models:
        write_table(
            (file.stem, steps_of(lowered(file), TIMING)) for file in sorted(arguments.models.glob("*.onnx"))
        )
    show(measured := read_measured(arguments.times))
    print(text := json.dumps(asdict(factors_for(measured)), indent=2))
    if arguments.write:
        FACTORS.write_text(text + "\n")


if __name__ == "__main__":
    main()
