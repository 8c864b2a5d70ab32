"""Chooses the cut.

1. The body is every learned layer and all that feeds one. It stays.
2. Behind it, NMS, selection, decode arithmetic and joins of unlike ranges go to the tail, with what follows.
3. So does what only prepares them, back to the layer and its finish.
4. A Sigmoid at the border stays after all, if 8 bits then keep its scores clearly better.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.errors import quoted
from pipeline.graph.runtime import Session, Tensors
from pipeline.stages.cut import roles, sigmoid
from pipeline.stages.cut.ranges import FEW_LEVELS, MOST_SAMPLES, SCORES, Span, levels_left
from pipeline.stages.cut.wiring import Wiring

JOIN = "the join of unlike ranges"
# The gain after a Sigmoid rests on a narrowed range of its logits, which only tuning delivers.
CLEARLY = 2


@dataclass(frozen=True)
class Choice:
    tensors: list[str]  # the head's outputs
    removed: list[str]  # in words, what the tail is for; empty where nothing should be cut
    notes: list[str]


def choose(wiring: Wiring, samples: Sequence[Tensors]) -> Choice:
    samples = samples[:MOST_SAMPLES]
    used = wiring.upstream(wiring.writer[name] for name in wiring.outputs if name in wiring.writer)
    live = [at for at in sorted(used) if wiring.is_live(at)]
    body = _body(wiring, live)
    behind = [at for at in live if at not in body]
    reasons = {at: reason for at in behind if (reason := roles.trouble(wiring, at))}
    joins = [at for at in behind if wiring.nodes[at].op_type == "Concat"]
    reasons |= dict.fromkeys(_unlike_joins(wiring, joins, samples), JOIN)
    forced = wiring.downstream(reasons)
    tail = _with_preparations(wiring, forced, body)
    kept, notes = _sigmoids_to_keep(wiring, tail, forced, samples)

    found = set(reasons.values())
    if roles.NMS in found:
        found.discard(roles.SELECTION)
    removed = [reason for reason in (roles.NMS, roles.SELECTION, roles.DECODING, JOIN) if reason in found]
    return Choice(wiring.border(tail - kept), removed, notes)


def _body(wiring: Wiring, live: list[int]) -> set[int]:
    """A second stage that works on the boxes from NMS is no part of it."""
    late = wiring.downstream(at for at in live if roles.trouble(wiring, at) == roles.NMS)
    layers = [at for at in live if at not in late and roles.is_layer(wiring, at)]
    first = [at for name in wiring.inputs for at in wiring.readers[name] if at not in late]
    return wiring.upstream(layers or first)


def _unlike_joins(wiring: Wiring, joins: list[int], samples: Sequence[Tensors]) -> list[int]:
    """The Concats that join scores to something else, or leave one of their inputs few levels."""
    if not joins:
        return []
    scores = {name: roles.holds_scores(wiring, name) for at in joins for name in wiring.live_reads(at)}
    spans = {name: SCORES if holds else Span() for name, holds in scores.items()}
    measured = [name for name, holds in scores.items() if not holds]
    session = Session(wiring.model, measured)
    for values in map(session, samples):
        spans |= {
            name: spans[name].holding(values[name]) for name in measured if values[name].dtype.kind == "f"
        }
    unlike = []
    for at in joins:
        parts = {name: spans[name] for name in wiring.live_reads(at)}
        mixed = (
            len({SCORES.holding(np.array([span.low, span.high])) == SCORES for span in parts.values()}) > 1
        )
        few = min(levels_left(parts).values(), default=256) < FEW_LEVELS
        if few or (mixed and any(scores[name] for name in parts)):
            unlike.append(at)
    return unlike


def _with_preparations(wiring: Wiring, forced: set[int], body: set[int]) -> set[int]:
    tail, outputs = set(forced), set(wiring.outputs)
    for at in reversed(range(len(wiring.nodes))):
        if at in body or not outputs.isdisjoint(wiring.nodes[at].output):
            continue
        if tail.issuperset(wiring.after(at)) and not _is_worth_keeping(wiring, at, tail):
            tail.add(at)
    return tail


def _is_worth_keeping(wiring: Wiring, at: int, tail: set[int]) -> bool:
    """A layer's finish is, unless the tail reads its input too, as when a MaxPool finds peaks."""
    if not wiring.is_live(at) or not roles.is_finish(wiring, at):
        return False
    return any(tail.isdisjoint(wiring.readers[name]) for name in wiring.live_reads(at))


def _sigmoids_to_keep(
    wiring: Wiring, tail: set[int], forced: set[int], samples: Sequence[Tensors]
) -> tuple[set[int], list[str]]:
    """The nodes that stay in the head, and what the simulation said.

    Logits with the same number of channels are one kind of score at several strides, so they go together.
    """
    kinds: dict[object, dict[str, list[int]]] = defaultdict(dict)
    for name in wiring.border(tail):
        if (path := _path_to_sigmoid(wiring, name)) and tail.issuperset(path) and forced.isdisjoint(path):
            kinds[wiring.shapes.get(name, ())[1:2]][name] = path
    if not kinds or not samples:
        return set(), []
    names = [name for paths in kinds.values() for name in paths]
    runs = [[values[name] for name in names] for values in map(Session(wiring.model, names), samples)]
    logits = dict(zip(names, zip(*runs, strict=True), strict=True))
    kept, notes = set(), []
    for paths in kinds.values():
        before, after = sigmoid.errors([logits[name] for name in paths])
        if keep := after * CLEARLY < before:
            kept |= {at for path in paths.values() for at in path}
        notes.append(
            f"{'after' if keep else 'before'} the Sigmoid of {', '.join(map(quoted, paths))}: "
            f"in uint8 the scores' RMS error is {before:.2g} before it and {after:.2g} after"
            + (", too small a gain to count on" if after < before and not keep else "")
        )
    return kept, notes


def _path_to_sigmoid(wiring: Wiring, name: str) -> list[int]:
    """The reshapes and the Sigmoid that alone read a tensor. One that is parted later holds boxes too."""
    path = []
    while len(readers := [at for at in wiring.readers[name] if wiring.is_live(at)]) == 1:
        path.append(readers[0])
        node = wiring.nodes[readers[0]]
        if node.op_type == "Sigmoid":
            parted = any(wiring.nodes[at].op_type in roles.PARTINGS for at in wiring.after(readers[0]))
            return [] if parted else path
        if node.op_type not in roles.RESHAPES:
            break
        name = node.output[0]
    return []
