"""Computes the cycles of one operation from its amounts of work and a chip's rates."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.targets.timing.work import Kind, Timing, Work

RATES = Path(__file__).parent
# What a kind of operation has a rate for: its start, then the engine's work, then traffic to main memory.
_COMPUTING = ("read", "written", "shaded", "products", "own_products", "strided")
AMOUNTS = ("start", *_COMPUTING, "spilled", "tiled", "weights", "kernel")
# The compiler gives the shader 2 cycles a value within the SRAM, and less and less as the tensors outgrow it.
_SHADER_KNEE = 600_000


def amounts(work: Work, sram: int) -> tuple[float, ...]:
    found: dict[str, float] = {"start": 1, "read": work.read, "written": work.written}
    if work.kind is Kind.RESIZE:
        moved = work.read + work.written
        found |= {"read": moved, "written": 0, "shaded": min(moved, sram / 4)}
    elif work.kind.engine == "SH":
        values = work.read if work.kind is Kind.REDUCTION else work.written
        found["shaded"] = min(max(_SHADER_KNEE, values / 2), (1 if work.spilled[0] == 1 else 2) * values)
    else:
        sides = list(zip((work.read, work.written), work.spilled, strict=True))
        found |= {
            "products": work.products,
            # These leave out the zeros of a depthwise Conv, as cores with a mode for it do.
            "own_products": work.weights * work.places * (work.kind is Kind.DEPTHWISE),
            "strided": work.strided,
            "spilled": sum(size * chance for size, chance in sides),
            # What only the next operation reads passes in strips if it is large, or through main memory.
            "tiled": sum(size * (1 - chance) * min(1, max(0, size / sram - 0.4)) for size, chance in sides),
            "weights": work.weights,
            "kernel": work.products // max(work.places, 1),
        }
    return tuple(found.get(name, 0) for name in AMOUNTS)


def at_rates(amounts: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Returns start + hypot(computing, memory), since an engine computes while memory moves."""
    terms, memory = amounts * rates, 1 + len(_COMPUTING)
    return terms[..., 0] + np.hypot(terms[..., 1:memory].sum(axis=-1), terms[..., memory:].sum(axis=-1))


@cache
def _rates(file: str, kind: Kind) -> tuple[np.ndarray, float, str]:
    """Returns the cycles for each amount, how many times as long the work takes in 16 bits, and its engine."""
    table = json.loads((RATES / file).read_bytes())[kind.name]
    return (
        np.array([table.get(name, 0) for name in AMOUNTS]),
        table.get("int16", 1),
        table.get("engine", kind.engine),
    )


def int16_factor(kind: Kind, timing: Timing) -> float:
    return _rates(timing.rates, kind)[1]


def engine_of(kind: Kind, timing: Timing) -> str:
    return _rates(timing.rates, kind)[2]


def cycles_of(work: Work, timing: Timing, *, int16: bool = False) -> int:
    rates, factor, _ = _rates(timing.rates, work.kind)
    return round(
        float(at_rates(np.array(amounts(work, timing.sram), float), rates)) * (factor if int16 else 1)
    )
