"""Finds the node behind each of the compiler's operations, which keep no names.

The model's plan says which operations to expect. Each is paired with the compiler's operation that is most like
it in kind and size, and in what comes before and after it.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import onnx
from scipy.optimize import linear_sum_assignment

from pipeline.acuitylite.operations import Key, Operation, operations_in
from pipeline.targets.timing.board import on_board
from pipeline.targets.timing.costs import engine_of, int16_factor
from pipeline.targets.timing.estimate import Spent, in_int16, speed_of
from pipeline.targets.timing.plan import Step, steps_of
from pipeline.targets.timing.speed import Speed
from pipeline.targets.timing.work import Kind, Timing, Work

_FADE = 0.8  # of a neighbour's likeness, with each step away
_LEAST_LIKENESS = 0.5
_NOTABLE = 0.2  # of a frame's cycles
_PLAINEST = {"NN": Kind.POINTWISE, "TP": Kind.COPY}

Links = Sequence[Sequence[int]]


def compiled_speed(
    model: onnx.ModelProto, timing: Timing, printed: str, *, int16: bool | Collection[str] = False
) -> Speed | None:
    """Returns None if the compiler printed no cycles."""
    if not (operations := operations_in(printed)):
        return None
    # A model that only reshapes still gets a copy.
    steps = steps_of(model, timing) or [
        Step(node.name, node.op_type, Work(Kind.COPY, 0, 0), ()) for node in model.graph.node
    ]
    places, were_expected = paired(steps, operations, timing)
    spent = []
    for at, is_expected, one in sorted(
        zip(places, were_expected, operations.values(), strict=True), key=lambda row: row[0]
    ):
        # An operation that no step expected is taken for the plainest work of its engine.
        work = (
            steps[at].work
            if is_expected
            else Work(_PLAINEST.get(one.engine, Kind.SHADER), one.read, one.written)
        )
        is_wide = in_int16(steps[at], int16)
        in_8_bits = one.cycles / (int16_factor(work.kind, timing) if is_wide else 1)
        spent.append(
            Spent(steps[at], one.engine, one.cycles, on_board(work, in_8_bits, timing, int16=is_wide))
        )
    return speed_of("compiler", timing, spent, int16=int16 is True)


def overcounted(printed: str, speed: Speed) -> list[str]:
    """Returns a warning if the count holds Transposes that no board is likely to take so long for."""
    cycles = sum(one.cycles for one in operations_in(printed).values() if one.is_overcounted)
    if cycles <= _NOTABLE * speed.cycles:
        return []
    return [
        f"{cycles / 1e6:.1f} million of the compiler's cycles are for Transposes, which it counts at many times their "
        "usual cost on this chip. No measurement confirms that, so the time may be far too high"
    ]


def paired(
    steps: Sequence[Step], operations: dict[Key, Operation], timing: Timing
) -> tuple[list[int], list[bool]]:
    """For each operation: its step, and whether that expected it. One that none did goes to a neighbour's."""
    number = {key: at for at, key in enumerate(operations)}
    ours = [step.sources for step in steps]
    theirs = [[number[key] for key in one.sources if key in number] for one in operations.values()]
    own = _likeness(steps, list(operations.values()), timing)
    whole = _with_context(own, ours, theirs, backward=False)
    whole += _with_context(own, _reversed(ours), _reversed(theirs), backward=True)
    rows, columns = linear_sum_assignment(np.where(own < _LEAST_LIKENESS, 0, whole), maximize=True)
    found = {int(b): int(a) for a, b in zip(rows, columns, strict=True) if own[a, b] >= _LEAST_LIKENESS}
    expected = [at in found for at in range(len(theirs))]
    taken, following = set(found.values()), _reversed(ours)
    for at, sources in enumerate(theirs):  # the layer behind its source, if that has no operation yet
        if at not in found and (known := [found[source] for source in sources if source in found]):
            found[at] = next((step for step in following[known[0]] if step not in taken), known[0])
    readers = _reversed(theirs)
    for at in reversed(range(len(theirs))):
        if at not in found:
            found[at] = next((found[reader] for reader in readers[at] if reader in found), len(steps) - 1)
    return [found[at] for at in range(len(theirs))], expected


def _likeness(steps: Sequence[Step], operations: Sequence[Operation], timing: Timing) -> np.ndarray:
    """From 0 to 1, with a row for each step."""

    def ratio(side: str) -> np.ndarray:
        ours = np.array([getattr(step.work, side) for step in steps])[:, None] + 1
        theirs = np.array([getattr(one, side) for one in operations]) + 1
        return np.minimum(ours, theirs) / np.maximum(ours, theirs)

    kinds = {
        kind: [
            0.7 * bool(re.search(kind.compiled_as, one.layer)) + 0.3 * (engine_of(kind, timing) == one.engine)
            for one in operations
        ]
        for kind in {step.work.kind for step in steps}
    }
    return (
        0.45 * np.array([kinds[step.work.kind] for step in steps])
        + 0.25 * ratio("read") ** 2
        + 0.3 * ratio("written") ** 2
    )


def _with_context(own: np.ndarray, ours: Links, theirs: Links, *, backward: bool) -> np.ndarray:
    """Adds to each pair's likeness that of the best pair among its neighbours on one side, and so on."""
    widest = max(map(len, theirs), default=0) or 1
    none = own.shape[1]
    neighbours = np.array([[*links, *[none] * (widest - len(links))] for links in theirs])
    is_end = np.array([not links for links in theirs])
    whole = np.zeros((len(own), none + 1))
    for at in reversed(range(len(own))) if backward else range(len(own)):
        near = whole[list(ours[at])][:, neighbours].max(axis=2)
        context = near.mean(axis=0) if ours[at] else is_end / (1 - _FADE)
        whole[at, :none] = own[at] ** 2 + _FADE * context
    return whole[:, :none]


def _reversed(links: Links) -> list[list[int]]:
    readers: list[list[int]] = [[] for _ in links]
    for at, sources in enumerate(links):
        for source in sources:
            readers[source].append(at)
    return readers
