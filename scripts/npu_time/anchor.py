"""Fits the one factor that turns a chip's cycles into milliseconds, for the chips with few published times.

    python -m scripts.npu_time.anchor [--models DIR] [--write]

anchors.csv, beside this file, has the published times, and the cycles that prep estimates for each of those networks.
--models computes the cycles anew, from ONNX files that are named as its networks. --write stores the factors for prep.
"""

import argparse
import csv
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from pipeline.targets.timing.board import CLASSES, PRODUCTS, BoardFactors
from pipeline.targets.timing.costs import RATES
from pipeline.targets.timing.estimate import estimate
from scripts.npu_time.compiler import NPUS
from scripts.npu_time.fit_board import lowered

TABLE = Path(__file__).with_name("anchors.csv")
MANY = 5  # networks
Row = dict[str, str]


def read_table() -> list[Row]:
    return list(csv.DictReader(TABLE.read_text().splitlines()))


def write_table(rows: list[Row], models: Path) -> None:
    for network in dict.fromkeys(row["network"] for row in rows):
        model = lowered(models / f"{network}.onnx")
        for row in (row for row in rows if row["network"] == network):
            row["cycles"] = str(estimate(model, NPUS[row["board"]].timing).cycles)
    TABLE.write_text("".join(",".join(line) + "\n" for line in (rows[0], *(row.values() for row in rows))))


def rates_of(rows: list[Row]) -> dict[str, np.ndarray]:
    """Returns, for each board, the milliseconds that a million cycles took in each network."""
    return {
        board: np.array(
            [1e6 * float(row["milliseconds"]) / int(row["cycles"]) for row in rows if row["board"] == board]
        )
        for board in dict.fromkeys(row["board"] for row in rows)
    }


def mean(rates: np.ndarray) -> float:
    return float(np.exp(np.log(rates).mean()))


def held_out(rates: np.ndarray) -> np.ndarray:
    """Returns measured over predicted for each network, by the factor that the others give."""
    return np.array([rate / mean(np.delete(rates, at)) for at, rate in enumerate(rates)])


def factors_for(rows: list[Row]) -> dict[str, BoardFactors]:
    """A chip's range holds its own networks, and all those of the chips that have many. A few may agree by chance."""
    by_board, factors = rates_of(rows), {}
    of_many = [held_out(rates) for rates in by_board.values() if len(rates) >= MANY]
    for board, rates in by_board.items():
        misses = np.concatenate([held_out(rates), *of_many])
        bounds = round(float(misses.min()), 2), round(float(misses.max()), 2)
        factors[board] = BoardFactors(
            dict.fromkeys(CLASSES, round(mean(rates), 3)) | {PRODUCTS: 0}, None, bounds, bounds
        )
    return factors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if arguments.models:
        write_table(read_table(), arguments.models)
    print(
        "| Board | Networks | Milliseconds for a million cycles | Measured over predicted |\n|---|---|---|---|"
    )
    for board, rates in rates_of(rows := read_table()).items():
        misses = held_out(rates)
        print(f"| `{board}` | {len(rates)} | {mean(rates):.2f} | {misses.min():.2f} to {misses.max():.2f} |")
    for board, factors in factors_for(rows).items() if arguments.write else ():
        file = NPUS[board].timing.board_factors
        assert file, f"the Timing of {board} names no file for its factors"
        (RATES / file).write_text(json.dumps(asdict(factors), indent=2) + "\n")


if __name__ == "__main__":
    main()
