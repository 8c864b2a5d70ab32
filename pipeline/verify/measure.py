"""How far one tensor lies from another, and one model's outputs from another's, also within what was joined."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.errors import quoted
from pipeline.graph.groups import Joins
from pipeline.graph.ports import shape_text, static
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.view import view_of

# A group this far below 1 is judged as if it were this large: float32 sigmoids are only good to 1e-7.
FLOOR = 1e-3


def magnitude(values: np.ndarray) -> float:
    """The largest finite one."""
    sizes = np.abs(values.astype(np.float32, copy=False))
    largest = float(sizes.max(initial=0))  # many times quicker than with a mask
    return largest if math.isfinite(largest) else float(sizes.max(initial=0, where=np.isfinite(sizes)))


def largest_gap(expected: np.ndarray, got: np.ndarray) -> float:
    """The largest difference between tensors of one shape. Infinities and NaNs must stand in both."""
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(expected.astype(np.float32, copy=False) - got.astype(np.float32, copy=False))
    if math.isfinite(gap := float(gaps.max(initial=0))):
        return gap
    finite = np.isfinite(expected)
    return magnitude(gaps[finite]) if np.array_equal(finite, np.isfinite(got)) else math.inf


def difference(expected: np.ndarray, got: np.ndarray) -> float:
    """The largest gap as a share of the magnitude; for integers, the share of values that differ."""
    if expected.shape != got.shape:
        return math.inf
    if expected.dtype.kind != "f":
        return float(np.count_nonzero(expected != got) / max(expected.size, 1))
    return largest_gap(expected, got) / (magnitude(expected) or FLOOR)


@dataclass(frozen=True)
class Worst:
    difference: float
    where: str
    output: int  # its position
    sample: int
    finding: str = ""  # where a number does not say it

    def describe(self, tolerance: float) -> str:
        amount = f"differs by {self.difference:.3g} of its magnitude; {tolerance:g} would pass"
        return f"{self.where} {self.finding or amount}"


class Meter:
    """Runs the old model on one sample after another, and compares the new model's outputs with its own."""

    def __init__(self, old: onnx.ModelProto) -> None:
        view = view_of(old)
        self._outputs = view.outputs
        self._joins = Joins(view, through_parts=True)
        self._shapes = {
            name: size for name, shape in view.shapes.items() if (size := static(shape)) is not None
        }
        needed = {source for name in self._outputs for source in self._joins.shapes_needed(name)}
        settings = {source for name in self._outputs for source in self._joins.values_needed(name)}
        self._session = Session(old, sorted((needed - self._shapes.keys() | settings) - set(view.inputs)))
        self._samples = 0
        self._exact: list[Worst] = []
        self._gaps: dict[tuple[int, str], tuple[float, int]] = {}
        self._magnitudes: dict[tuple[int, str], float] = defaultdict(float)
        self._has_numbers = False
        self.always_empty = list(self._outputs)

    def add(self, old_inputs: Tensors, got: Sequence[np.ndarray]) -> None:
        values = old_inputs | self._session(old_inputs)
        sizes = self._shapes | {name: np.shape(value) for name, value in values.items()}
        for position, (name, new) in enumerate(zip(self._outputs, got, strict=True)):
            old, new, where = np.asarray(values[name]), np.asarray(new), f"output {quoted(name)}"
            self._has_numbers |= old.dtype.kind != "f" or old.size == 0 or bool(np.isfinite(old).any())
            if old.size and name in self.always_empty:
                self.always_empty.remove(name)
            if old.shape != new.shape:
                finding = f"is {shape_text(new.shape)} and should be {shape_text(old.shape)}"
                self._exact.append(Worst(math.inf, where, position, self._samples, finding))
            elif old.dtype.kind != "f":
                self._exact.append(Worst(difference(old, new), where, position, self._samples))
            else:
                self._note((position, ""), old, new)
                for group, members in self._joins.groups(name, sizes, values):
                    self._note((position, group), old[members], new[members])
        self._samples += 1

    def _note(self, key: tuple[int, str], old: np.ndarray, new: np.ndarray) -> None:
        self._gaps[key] = max(self._gaps.get(key, (0.0, 0)), (largest_gap(old, new), self._samples))
        self._magnitudes[key] = max(self._magnitudes[key], magnitude(old))

    def worst(self) -> Worst:
        if not self._has_numbers:
            return Worst(
                math.inf, "the model", 0, 0, "gives only NaN or infinity, so nothing can be compared"
            )
        found = list(self._exact)
        for (position, group), (gap, sample) in self._gaps.items():
            whole = self._magnitudes[position, ""]
            floor = FLOOR if self._joins.squashed(self._outputs[position]) else min(FLOOR, whole or FLOOR)
            where = f"output {quoted(self._outputs[position])}"
            where += f", in the part that {quoted(group)} fills," if group else ""
            found.append(Worst(gap / max(self._magnitudes[position, group], floor), where, position, sample))
        return max(found, key=lambda worst: worst.difference)
