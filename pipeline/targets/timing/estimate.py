"""A frame's time on the NPU, layer by layer, from cycles that are estimated here or counted by the compiler."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import onnx

from pipeline.targets.timing.board import board_factors, on_board
from pipeline.targets.timing.costs import cycles_of, engine_of
from pipeline.targets.timing.plan import Step, steps_of
from pipeline.targets.timing.speed import DECIMALS, LayerTime, Source, Speed
from pipeline.targets.timing.work import Kind, Timing, Work


class Spent(NamedTuple):
    """What one operation takes. A step may have several."""

    step: Step
    engine: str
    cycles: int
    board_cycles: float


def speed_of(source: Source, timing: Timing, spent: Iterable[Spent], *, int16: bool) -> Speed:
    """`int16` says whether the whole model is in 16 bits, for which boards have been measured more often."""
    cycles, engines = Counter[tuple[str, str, str]](), Counter[str]()
    times: dict[tuple[str, str, str], float] = {}
    for step, engine, counted, board_cycles in spent:
        layer = step.node, step.op, engine
        cycles[layer] += counted
        engines[engine] += counted
        times[layer] = times.get(layer, 0) + timing.cost(board_cycles)
    board = board_factors(timing)
    layers = (
        LayerTime(*layer, cycles[layer], round(time, DECIMALS) if board else None)
        for layer, time in times.items()
    )
    speed = Speed(
        source,
        engines.total(),
        None,
        None,
        dict(engines.most_common()),
        tuple(layers),
        chip=timing.chip,
        megahertz=timing.megahertz,
    )
    if not board:
        return speed
    whole, (least, most) = sum(times.values()), board.range_in_16_bits if int16 else board.range_in_8_bits
    return replace(
        speed,
        milliseconds=round(whole, DECIMALS),
        frames_per_second=round(1000 / whole, 1) if whole else None,
        milliseconds_range=(round(least * whole, DECIMALS), round(most * whole, DECIMALS)),
    )


def in_int16(step: Step, int16: bool | Collection[str]) -> bool:
    """`int16` says whether all layers are in 16 bits, or names the results of those that are."""
    return int16 if isinstance(int16, bool) else step.result in int16


def estimate(model: onnx.ModelProto, timing: Timing, int16: bool | Collection[str] = False) -> Speed:
    return speed_of("estimate", timing, _spent(steps_of(model, timing), timing, int16), int16=int16 is True)


def _spent(steps: list[Step], timing: Timing, int16: bool | Collection[str]) -> Iterator[Spent]:
    def on(step: Step, *, int16: bool) -> Spent:
        in_8_bits = cycles_of(step.work, timing)
        cycles = cycles_of(step.work, timing, int16=True) if int16 else in_8_bits
        return Spent(
            step,
            engine_of(step.work.kind, timing),
            cycles,
            on_board(step.work, in_8_bits, timing, int16=int16),
        )

    wide = [in_int16(step, int16) for step in steps]
    converted, read = set(), {at for step in steps for at in step.sources}
    for at, (step, own) in enumerate(zip(steps, wide, strict=True)):
        sources = [source for source in step.sources if wide[source] != own and source not in converted]
        converted.update(sources)
        sizes = [steps[source].work.written for source in sources]
        if own and int16 is not True:  # The ports keep their 8 bits.
            sizes += [step.work.read] * (not step.sources) + [step.work.written] * (at not in read)
        for size in sizes:
            yield on(replace(step, work=Work(Kind.COPY, size, size)), int16=False)
        yield on(step, int16=own)
