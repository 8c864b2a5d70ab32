"""What joined parts lose by sharing one 8-bit scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import onnx

from pipeline.errors import quoted
from pipeline.graph.groups import Joins
from pipeline.graph.runtime import Session, Tensors
from pipeline.stages.cut.roles import holds_scores
from pipeline.stages.cut.wiring import Wiring
from pipeline.targets.encoding import Encoding

MOST_SAMPLES = 8
FEW_LEVELS = 64  # two of the eight bits are lost
_NAMED = 3


@dataclass(frozen=True)
class Span:
    """A range, which holds 0 as every range on the NPU does."""

    low: float = 0
    high: float = 0

    def holding(self, values: np.ndarray) -> "Span":
        finite = np.isfinite(values)
        return Span(
            float(values.min(initial=self.low, where=finite)),
            float(values.max(initial=self.high, where=finite)),
        )

    @property
    def encoding(self) -> Encoding:
        return Encoding.for_range(self.low, self.high, "uint8")


SCORES = Span(0, 1)  # whatever the samples reach, a picture with an object in it reaches this


def joined(spans: Iterable[Span]) -> Span:
    return Span().holding(np.array([(span.low, span.high) for span in spans]))


def levels_left(parts: dict[str, Span]) -> dict[str, int]:
    """How many of the 256 stored values each part can take. One that is all 0 loses nothing: left out."""
    encoding = joined(parts.values()).encoding
    ends = {name: encoding.quantize(np.array([span.low, span.high])) for name, span in parts.items()}
    return {name: int(high) - int(low) + 1 for name, (low, high) in ends.items() if parts[name] != Span()}


def range_warnings(model: onnx.ModelProto, samples: Sequence[Tensors]) -> list[str]:
    """One for each output that joins unlike ranges, with the levels left to each part."""
    wiring = Wiring(model)
    warnings = []
    for output, parts in _parts_of_outputs(wiring, samples).items():
        levels = levels_left(parts)
        if min(levels.values(), default=256) < FEW_LEVELS:
            warnings.append(
                f"output {quoted(output)} joins unlike ranges under one 8-bit scale, which leaves "
                f'{_shares(parts, levels)}; set outputs.cut to "auto", or to the tensors in front of the join'
            )
    return warnings


def _parts_of_outputs(wiring: Wiring, samples: Sequence[Tensors]) -> dict[str, dict[str, Span]]:
    """By output, the span of each part, under the words that name the part."""
    joins = Joins(wiring.model)
    needed = {output: joins.shapes_needed(output) for output in wiring.outputs if output in wiring.writer}
    ops = {output: {wiring.op_of(name) for name in names} for output, names in needed.items()}
    outputs = [output for output in needed if ops[output] & {"Concat", "ScatterND"}]
    if not outputs:
        return {}
    session = Session(wiring.model, sorted(set().union(*(needed[output] for output in outputs))))
    parts: dict[str, dict[str, Span]] = {output: {} for output in outputs}
    columns: dict[str, dict[int, Span]] = {output: {} for output in outputs}
    for sample in samples[:MOST_SAMPLES]:
        values = session(sample)
        shapes = {name: np.shape(value) for name, value in values.items()}
        for output in outputs:
            if (value := values[output]).dtype.kind != "f":
                continue
            if groups := joins.groups(output, shapes):
                for number, name in enumerate(groups.names):
                    part = value[groups.index == number]
                    scores = (
                        any(holds_scores(wiring, at) for at in (name, output)) and part.max(initial=0) <= 1
                    )
                    span = parts[output].get(quoted(name), SCORES if scores else Span())
                    parts[output][quoted(name)] = span.holding(part)
            elif "ScatterND" in ops[output] and value.ndim > 1:
                for number, column in enumerate(np.moveaxis(value, -1, 0)):
                    columns[output][number] = columns[output].get(number, Span()).holding(column)
    return {output: parts[output] or _runs(columns[output]) for output in outputs}


def _runs(columns: dict[int, Span]) -> dict[str, Span]:
    """Decoding in place leaves no Concat to name the parts by, so they are runs of scores and of the rest."""
    runs = {}
    for scores, run in groupby(columns, key=lambda number: joined([columns[number], SCORES]) == SCORES):
        numbers = list(run)
        span = SCORES if scores else joined(columns[number] for number in numbers)
        runs[f"columns {numbers[0]} to {numbers[-1]}"] = span
    return runs


def _shares(parts: dict[str, Span], levels: dict[str, int]) -> str:
    """Fewest first. Parts within a factor of two share a clause."""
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
