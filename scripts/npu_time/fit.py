"""Fits the estimate's rates to the compiler's cycles for random networks, and shows its error on other ones.

    python -m scripts.npu_time.fit [--board NAME]

It needs PREP_ACUITY_PYTHON, and half a minute for each network that build/npu_time does not hold yet. The pairing uses
the engines in the present rates, so for a new chip, start from a copy of the A311D's and fit twice.
`scripts.npu_time.measure` shows the error on real models.
"""

import argparse
import itertools
import json
import time
from collections import Counter, defaultdict
from typing import NamedTuple, cast, get_args

import numpy as np
import onnx
from scipy.optimize import least_squares
from scipy.special import xlogy

from pipeline.acuitylite.attribution import paired
from pipeline.acuitylite.operations import operations_in
from pipeline.stages.lower.stage import lower
from pipeline.targets.boards import BOARDS
from pipeline.targets.chips import Quantization
from pipeline.targets.timing.costs import AMOUNTS, RATES, amounts, at_rates
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.plan import steps_of
from pipeline.targets.timing.work import Kind
from scripts.npu_time.compiler import NPUS, add_board_flag, printed
from scripts.npu_time.networks import network, resizes

FITTED, HELD_OUT = range(20), range(20, 24)  # seeds
GROUPED = (24, 25, 29, 45)  # networks with many depthwise Convs
IN_INT16 = (1, 2, 3, 6)


class Sample(NamedTuple):
    """One expected operation, with what the compiler made of it."""

    kind: Kind
    amounts: tuple[float, ...]
    cycles: Counter[str]  # by engine


def measured(model: onnx.ModelProto, board: str, quantization: Quantization = "uint8") -> list[Sample]:
    """Leaves out the steps that the compiler overcounts."""
    timing = NPUS[board].timing
    steps, operations = steps_of(model, timing), operations_in(printed(model, board, quantization))
    samples = [Sample(step.work.kind, amounts(step.work, timing.sram), Counter()) for step in steps]
    left_out, (places, were_expected) = set(), paired(steps, operations, timing)
    # One chip's compiler makes several operations of a strided Slice. Those that no step expected go to such a Slice.
    strided = [at for at, step in enumerate(steps) if step.work.kind is Kind.SLICE and step.work.strided]
    for number, one in enumerate(operations.values()):
        is_stray = strided and not were_expected[number] and "StrideSlice" in one.layer
        at = strided[number % len(strided)] if is_stray else places[number]
        samples[at].cycles[one.engine] += one.cycles
        left_out |= {at} if one.is_overcounted else set()
    return [sample for at, sample in enumerate(samples) if at not in left_out]


def rates_for(table: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """By Poisson's deviance, under which the sum of many estimates comes out right."""
    scale = cycles.mean() / np.maximum(table.mean(axis=0), 1) * table.any(axis=0)

    def deviance(shares: np.ndarray) -> np.ndarray:
        estimate = at_rates(table, shares * scale) + 1
        size = np.sqrt(np.abs(xlogy(cycles, cycles / estimate) - cycles + estimate))
        return np.sign(estimate - cycles) * size

    return least_squares(deviance, np.full(len(AMOUNTS), 0.1), bounds=(0, np.inf)).x * scale


def int16_factors(board: str) -> dict[str, float]:
    """By engine, since int16 changes little of what is fast and what is slow on one."""
    spent = {kind: Counter[str]() for kind in get_args(Quantization)}
    for seed, quantization in itertools.product(IN_INT16, ("uint8", "int16")):
        for kind, _, cycles in measured(lower(network(seed))[0], board, cast(Quantization, quantization)):
            spent[quantization][kind.engine] += cycles.total()
    return {engine: round(spent["int16"][engine] / cycles, 2) for engine, cycles in spent["uint8"].items()}


def fit(board: str) -> None:
    rows, engines = defaultdict(list), defaultdict[Kind, Counter[str]](Counter)
    for model in itertools.chain(
        map(network, FITTED), (network(seed, grouped=True) for seed in GROUPED), [resizes()]
    ):
        for kind, sizes, cycles in measured(lower(model)[0], board):
            rows[kind].append((*sizes, cycles.total()))
            engines[kind] += cycles
    factors = int16_factors(board) if "int16" in BOARDS[board].chip.quantizations else {}
    table: dict[str, dict[str, float | str]] = {kind.name: {} for kind in Kind}
    for kind, spent in engines.items():
        data, own = np.array(rows[kind], float), table[kind.name]
        rates = rates_for(data[:, :-1], data[:, -1])
        typical = data[:, :-1].max(axis=0) * rates  # a rate that never adds 100 cycles is left out
        own |= {
            name: float(f"{rate:.3g}")
            for name, rate, most in zip(AMOUNTS, rates, typical, strict=True)
            if most > 100
        }
        if kind.engine in factors:
            own["int16"] = factors[kind.engine]
        if (engine := max(spent, key=spent.__getitem__, default=kind.engine)) != kind.engine:
            own["engine"] = engine
    (RATES / NPUS[board].timing.rates).write_text(json.dumps(table, indent=2) + "\n")


def show(name: str, model: onnx.ModelProto, board: str) -> None:
    start = time.perf_counter()
    estimated = estimate(model, NPUS[board].timing).cycles
    seconds = time.perf_counter() - start
    cycles = sum(
        one.cycles for one in operations_in(printed(model, board)).values() if not one.is_overcounted
    )
    figures = f"{cycles / 1e6:.2f} | {estimated / 1e6:.2f} | {estimated / cycles - 1:+.0%} | {seconds:.2f}"
    print(f"| {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", action="store_true", help="test the present rates, and fit no new ones")
    add_board_flag(parser)
    arguments = parser.parse_args()
    if not arguments.keep:
        fit(arguments.board)
    print("| Network | Compiler, millions | Estimate | Error | Seconds to estimate |\n|---|---|---|---|---|")
    for seed in HELD_OUT:
        show(f"random {seed}", lower(network(seed))[0], arguments.board)


if __name__ == "__main__":
    main()
