"""Predicts an operation's time on a real board from the compiler's cycles for it.

    board cycles = factor of its class * the compiler's cycles in 8 bits + a factor * its multiply-adds

In 16 bits, one more factor multiplies the whole. `python -m scripts.npu_time.fit_board` fits the A311D's factors to
measured times, and `scripts.npu_time.anchor` those of the other chips. A chip without any keeps its compiler's cycles.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from pipeline.targets.timing.costs import RATES, cycles_of, int16_factor
from pipeline.targets.timing.work import Kind, Timing, Work

CLASSES = ("convolving", "computing", "moving", "slight")
PRODUCTS = "products"
TERMS = (*CLASSES, PRODUCTS)


@dataclass(frozen=True)
class BoardFactors:
    factors: dict[str, float]  # for each of TERMS
    int16: float | None  # None where no board was timed in 16 bits, and the compiler's own ratio is taken
    # The least and the most that measured times were of the prediction, for networks that the fit did not see.
    range_in_8_bits: tuple[float, float]
    range_in_16_bits: tuple[float, float]


@cache
def board_factors(timing: Timing) -> BoardFactors | None:
    file = timing.board_factors
    return BoardFactors(**json.loads((RATES / file).read_bytes())) if file else None


def class_of(work: Work) -> str:
    """Boards spend little on a reshuffle, or on a layer that uses each weight once, whatever the compiler says."""
    if work.kind is Kind.RESHUFFLE or work.places == 1:
        return "slight"
    if work.kind.engine == "NN":
        return "convolving"
    return "computing" if work.kind in (Kind.ACTIVATION, Kind.POOL) else "moving"


def products_in(work: Work, cycles: float, timing: Timing) -> float:
    """Returns the multiply-adds that count: no more than the cores can do in the compiler's cycles.

    A wide pool, taken as a dense Conv, has far more than any layer that was measured, and nearly all are with zero.
    """
    return min(work.products, timing.peak_products * cycles)


def on_board(work: Work, cycles: float, timing: Timing, *, int16: bool = False) -> float:
    """Returns the board's cycles for an operation that the compiler gives `cycles` in 8 bits."""
    if board := board_factors(timing):
        products = products_in(work, cycles, timing)
        cycles = board.factors[class_of(work)] * cycles + board.factors[PRODUCTS] * products
    return cycles * ((board and board.int16) or int16_factor(work.kind, timing)) if int16 else cycles


def board_cycles_of(works: Iterable[Work], timing: Timing) -> float:
    """Returns the cost in 8 bits by which rewrites are weighed."""
    return sum(on_board(work, cycles_of(work, timing), timing) for work in works)
