"""A frame's time on the NPU, layer by layer: estimated here, or counted by the compiler."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import onnx

from pipeline.targets.timing.costs import cycles_of
from pipeline.targets.timing.plan import Step, steps_of
from pipeline.targets.timing.speed import LayerTime, Source, Speed, milliseconds
from pipeline.targets.timing.work import Kind, Timing, Work


def speed_of(source: Source, timing: Timing, spent: Iterable[tuple[Step, str, int]]) -> Speed:
    """Sums up the cycles that each step takes on an engine."""
    layers, engines = Counter[tuple[str, str, str]](), Counter[str]()
    for step, engine, cycles in spent:
        layers[step.node, step.op, engine] += cycles
        engines[engine] += cycles
    whole = engines.total()
    rate = round(1_000_000 * timing.megahertz / whole, 1) if whole else None
    times = tuple(LayerTime(*layer, cycles) for layer, cycles in layers.items())
    return Speed(
        source,
        whole,
        milliseconds(whole, timing.megahertz),
        rate,
        dict(engines.most_common()),
        times,
        chip=timing.chip,
        megahertz=timing.megahertz,
    )


def estimate(model: onnx.ModelProto, timing: Timing, int16: bool | Collection[str] = False) -> Speed:
    """`int16` says whether all layers are in 16 bits, or names those that are."""
    return speed_of("estimate", timing, _spent(steps_of(model, timing), timing, int16))


def _spent(
    steps: list[Step], timing: Timing, int16: bool | Collection[str]
) -> Iterator[tuple[Step, str, int]]:
    wide = [int16 if isinstance(int16, bool) else step.node in int16 for step in steps]
    converted = set()
    for step, own in zip(steps, wide, strict=True):
        for source in (at for at in step.sources if wide[at] != own and at not in converted):
            converted.add(source)
            size = steps[source].work.written
            yield step, Kind.COPY.engine, cycles_of(Work(Kind.COPY, size, size), timing)
        yield step, step.work.kind.engine, cycles_of(step.work, timing, int16=own)
