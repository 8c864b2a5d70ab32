"""Chooses the cut.

1. The body is every learned layer and all that feeds one. It stays.
2. Behind it, NMS, selection, decode arithmetic and joins of unlike ranges go to the tail, with what follows.
   With "fast", so does a last Transpose, Resize or Sigmoid.
3. So does what only prepares them, back to the layer and its finish.
4. A Sigmoid at the border stays after all, if 8 bits then keep its scores clearly better.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.graph.nodes import output_names
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.view import View
from pipeline.stages.cut import roles
from pipeline.stages.cut.fast import slow_ending
from pipeline.stages.cut.ranges import MOST_SAMPLES, SCORES, ValueRange, joined, starves_a_part
from pipeline.stages.cut.roles import Reason
from pipeline.stages.cut.split import border

# The gain after a Sigmoid rests on a narrowed range of its logits, which only tuning delivers.
CLEAR_GAIN = 2

_SATURATED = 7.0  # beyond this logit, give or take a step, 8 bits round a probability to 0 or 1


@dataclass(frozen=True)
class AutoCut:
    tensors: list[str]  # the head's outputs
    removed: list[str]  # in words, what the tail is for; empty where nothing should be cut
    notes: list[str]


def choose(view: View, samples: Sequence[Tensors], *, fast: bool = False) -> AutoCut:
    samples = samples[:MOST_SAMPLES]
    used = view.upstream(view.outputs)
    live = [node for node in view.nodes if node in used and view.is_live(node)]
    body = _body(view, live)
    behind = [node for node in live if node not in body]
    reasons = {node: reason for node in behind if (reason := roles.reason_to_cut(view, node))}
    joins = [node for node in behind if node.op_type == "Concat"]
    reasons |= dict.fromkeys(_unlike_joins(view, joins, samples), Reason.JOIN)
    forced = view.downstream(reasons)
    if fast:
        reasons |= dict.fromkeys(slow_ending(view, forced, samples) - body - forced, Reason.SLOW)
        forced = view.downstream(reasons)
    tail = _with_preparations(view, forced, body)
    kept, notes = _sigmoids_to_keep(view, tail, forced, samples)

    found = set(reasons.values())
    if Reason.NMS in found:
        found.discard(Reason.SELECTION)  # NMS says it already
    removed = [reason.value for reason in Reason if reason in found]
    return AutoCut(border(view, tail - kept), removed, notes)


def _body(view: View, live: list[ir.Node]) -> set[ir.Node]:
    """A second stage that works on the boxes from NMS is no part of it."""
    late = view.downstream(node for node in live if roles.reason_to_cut(view, node) is Reason.NMS)
    layers = [node for node in live if node not in late and roles.is_layer(view, node)]
    first = [node for name in view.inputs for node in view.consumers(name) if node not in late]
    return view.upstream(name for node in layers or first for name in output_names(node) if name)


def _unlike_joins(view: View, joins: list[ir.Node], samples: Sequence[Tensors]) -> list[ir.Node]:
    """The Concats that join scores to something else, or leave one of their inputs few levels."""
    if not joins:
        return []
    scores = {name: roles.holds_scores(view, name) for node in joins for name in view.live_reads(node)}
    spans = {name: SCORES if holds else ValueRange() for name, holds in scores.items()}
    measured = [name for name, holds in scores.items() if not holds]
    for values in map(Session(view.model, measured), samples) if samples else ():
        spans |= {
            name: spans[name].holding(values[name]) for name in measured if values[name].dtype.kind == "f"
        }
    unlike = []
    for node in joins:
        parts = {name: spans[name] for name in view.live_reads(node)}
        mixed = len({span.fits_scores for span in parts.values()}) > 1
        if starves_a_part(parts) or (mixed and any(scores[name] for name in parts)):
            unlike.append(node)
    return unlike


def _with_preparations(view: View, forced: set[ir.Node], body: set[ir.Node]) -> set[ir.Node]:
    tail, outputs = set(forced), set(view.outputs)
    for node in reversed(view.nodes):
        if node in body or not outputs.isdisjoint(output_names(node)):
            continue
        if tail.issuperset(view.readers_of(node)) and not _is_worth_keeping(view, node, tail):
            tail.add(node)
    return tail


def _is_worth_keeping(view: View, node: ir.Node, tail: set[ir.Node]) -> bool:
    """A layer's finish is, unless the tail reads its input too, as when a MaxPool finds peaks."""
    finishes = view.is_live(node) and roles.is_finish(view, node)
    return finishes and any(tail.isdisjoint(view.consumers(name)) for name in view.live_reads(node))


def _sigmoids_to_keep(
    view: View, tail: set[ir.Node], forced: set[ir.Node], samples: Sequence[Tensors]
) -> tuple[set[ir.Node], list[str]]:
    """The nodes that stay in the head, and what the simulation said.

    Logits with the same number of channels are one kind of score at several strides, so they go together.
    """
    kinds: dict[object, dict[str, list[ir.Node]]] = defaultdict(dict)
    for name in border(view, tail):
        if (path := _path_to_sigmoid(view, name)) and tail.issuperset(path) and forced.isdisjoint(path):
            kinds[view.shapes.get(name, ())[1:2]][name] = path
    if not kinds or not samples:
        return set(), []
    names = [name for paths in kinds.values() for name in paths]
    runs = [[values[name] for name in names] for values in map(Session(view.model, names), samples)]
    logits = dict(zip(names, zip(*runs, strict=True), strict=True))
    kept, notes = set(), []
    for paths in kinds.values():
        before, after = _sigmoid_errors([logits[name] for name in paths])
        if keep := after * CLEAR_GAIN < before:
            kept |= {node for path in paths.values() for node in path}
        notes.append(
            f"{'after' if keep else 'before'} the Sigmoid of {', '.join(map(quoted, paths))}: "
            f"in uint8 the scores' RMS error is {before:.2g} before it and {after:.2g} after"
            + (", too small a gain to count on" if after < before and not keep else "")
        )
    return kept, notes


def _path_to_sigmoid(view: View, name: str) -> list[ir.Node]:
    """The reshapes and the Sigmoid that alone read a tensor. One that is parted later holds boxes too."""
    path = []
    while len(readers := list(filter(view.is_live, view.consumers(name)))) == 1:
        path.append(node := readers[0])
        if node.op_type == "Sigmoid":
            parted = any(reader.op_type in roles.PARTINGS for reader in view.readers_of(node))
            return [] if parted else path
        if node.op_type not in roles.REARRANGES:
            break
        name = output_names(node)[0]
    return []


def _sigmoid_errors(tensors: Sequence[Sequence[np.ndarray]]) -> tuple[float, float]:
    """The scores' RMS error in uint8, if the cut is before the Sigmoid and if it is after.

    Each of `tensors` holds one tensor's logits for each sample. Before the Sigmoid, they are an output and
    keep their whole range. After it, they are rounded too, but their range can end where it saturates.
    """
    before = after = 0.0
    for samples in tensors:
        whole = joined(ValueRange().holding(logits) for logits in samples)
        useful = ValueRange(max(whole.low, -_SATURATED), min(whole.high, _SATURATED))
        for logits in samples:
            scores = _sigmoid(logits)
            before += float(np.square(_sigmoid(_stored(logits, whole)) - scores).sum())
            after += float(np.square(_stored(_sigmoid(_stored(logits, useful)), SCORES) - scores).sum())
    count = sum(logits.size for samples in tensors for logits in samples) or 1
    return math.sqrt(before / count), math.sqrt(after / count)


def _stored(values: np.ndarray, span: ValueRange) -> np.ndarray:
    return span.encoding.dequantize(span.encoding.quantize(values))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
