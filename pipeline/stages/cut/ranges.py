"""What joined parts lose by sharing one 8-bit scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import onnx

from pipeline.errors import quoted
from pipeline.graph.groups import Joins
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.view import View
from pipeline.stages.cut.roles import holds_scores
from pipeline.targets.encoding import Encoding

MOST_SAMPLES = 8
FEW_LEVELS = 64  # two of the eight bits are lost
_NAMED = 3  # parts that a warning names in one clause
_JOINS = frozenset({"Concat", "ScatterND"})  # the second is how an export writes a decode in place


@dataclass(frozen=True)
class ValueRange:
    """A range, which holds 0 as every range on the NPU does."""

    low: float = 0
    high: float = 0

    def holding(self, values: np.ndarray) -> "ValueRange":
        finite = np.isfinite(values)
        return ValueRange(
            float(values.min(initial=self.low, where=finite)),
            float(values.max(initial=self.high, where=finite)),
        )

    @property
    def fits_scores(self) -> bool:
        return self.low >= 0 and self.high <= 1

    @property
    def encoding(self) -> Encoding:
        return Encoding.for_range(self.low, self.high, "uint8")


SCORES = ValueRange(0, 1)  # whatever the samples reach, a picture with an object in it reaches this


def joined(spans: Iterable[ValueRange]) -> ValueRange:
    return ValueRange().holding(np.array([(span.low, span.high) for span in spans]))


def levels_left(parts: dict[str, ValueRange]) -> dict[str, int]:
    """How many of the 256 stored values each part can take. One that is all 0 loses nothing: left out."""
    encoding = joined(parts.values()).encoding
    ends = {name: encoding.quantize(np.array([span.low, span.high])) for name, span in parts.items()}
    return {
        name: int(high) - int(low) + 1 for name, (low, high) in ends.items() if parts[name] != ValueRange()
    }


def starves_a_part(parts: dict[str, ValueRange]) -> bool:
    return any(levels < FEW_LEVELS for levels in levels_left(parts).values())


def range_warnings(model: onnx.ModelProto, samples: Sequence[Tensors]) -> list[str]:
    """One for each output that joins unlike ranges, with the levels left to each part."""
    return [
        f"output {quoted(output)} joins unlike ranges under one 8-bit scale, which leaves "
        f'{_shares(parts)}; set outputs.cut to "auto", or to the tensors in front of the join'
        for output, parts in _parts_of_outputs(model, samples).items()
        if starves_a_part(parts)
    ]


def _parts_of_outputs(model: onnx.ModelProto, samples: Sequence[Tensors]) -> dict[str, dict[str, ValueRange]]:
    """By output, the range of each part, under the words that name the part."""
    if _JOINS.isdisjoint(node.op_type for node in model.graph.node):
        return {}
    view = View(model)
    joins = Joins(view)
    ops = {output: set(map(view.op_of, joins.shapes_needed(output))) for output in view.outputs}
    outputs = [output for output in ops if ops[output] & _JOINS]
    if not outputs:
        return {}
    session = Session(model, sorted(set().union(*map(joins.shapes_needed, outputs))))
    parts: dict[str, dict[str, ValueRange]] = {output: {} for output in outputs}
    columns: dict[str, dict[int, ValueRange]] = {output: {} for output in outputs}
    for values in map(session, samples[:MOST_SAMPLES]):
        shapes = {name: np.shape(value) for name, value in values.items()}
        for output in outputs:
            if (value := values[output]).dtype.kind != "f":
                continue
            if groups := joins.groups(output, shapes, values):
                for name, members in groups:
                    part = value[members]
                    scores = holds_scores(view, name) or holds_scores(view, output)
                    start = SCORES if scores and part.max(initial=0) <= 1 else ValueRange()
                    parts[output][quoted(name)] = parts[output].get(quoted(name), start).holding(part)
            elif "ScatterND" in ops[output] and value.ndim > 1:
                for number, column in enumerate(np.moveaxis(value, -1, 0)):
                    columns[output][number] = columns[output].get(number, ValueRange()).holding(column)
    return {output: parts[output] or _runs(columns[output]) for output in outputs}


def _runs(columns: dict[int, ValueRange]) -> dict[str, ValueRange]:
    """Decoding in place leaves no Concat to name the parts by, so they are runs of scores and of the rest."""
    runs = {}
    for scores, run in groupby(columns, key=lambda number: columns[number].fits_scores):
        numbers = list(run)
        span = SCORES if scores else joined(columns[number] for number in numbers)
        runs[f"columns {numbers[0]} to {numbers[-1]}"] = span
    return runs


def _shares(parts: dict[str, ValueRange]) -> str:
    """Fewest first. Parts within a factor of two share a clause."""
    levels = levels_left(parts)
    clauses: list[list[str]] = []
    for name in sorted(levels, key=levels.__getitem__):
        if not clauses or levels[name] > 2 * levels[clauses[-1][0]]:
            clauses.append([])
        clauses[-1].append(name)
    texts = []
    for names in clauses:
        span, fewest, most = joined(parts[name] for name in names), levels[names[0]], levels[names[-1]]
        count = (str(most) if fewest == most else f"{fewest}-{most}") + (" levels" if most > 1 else " level")
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        texts.append(f"{count} to {', '.join(names[:_NAMED])}{more} ({span.low:.4g} to {span.high:.4g})")
    return ", and ".join(texts)
