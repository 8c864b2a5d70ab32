"""Sees a model's outputs as tables that share their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from pipeline.tasks.candidates import SUPPRESSING
from pipeline.tasks.table.form import Columns, row_count
from pipeline.tasks.task import OutputSamples

_FEWEST_TRANSPOSED_ROWS = 32


def box_table(sampled: OutputSamples, place: int) -> Columns | None:
    """Returns all columns of an output, if it is a table that is wide enough to hold boxes."""
    shape = sampled.outputs[place].shape
    if len(shape) < 2 or sum(length != 1 for length in shape[len(shape) > 2 :]) > 2:
        return None
    is_transposed = (
        4 <= shape[-2] < shape[-1] >= _FEWEST_TRANSPOSED_ROWS and not sampled.operators & SUPPRESSING
    )
    axis = -2 if is_transposed else -1
    if shape[axis] < 4 or any(one.shape[axis] != shape[axis] for one in sampled.of(place)):
        return None
    return Columns(place, shape[axis], 0, shape[axis], is_transposed)


@dataclass(frozen=True, eq=False)
class Tables:
    """Holds the sampled outputs that have a row for each row of the output `main`, which has the boxes."""

    sampled: OutputSamples
    main: Columns

    @cached_property
    def row_counts(self) -> list[int]:
        return [row_count(output.shape, self.main) for output in self.sampled.of(self.main.output)]

    @property
    def is_after_nms(self) -> bool:
        return bool(self.sampled.operators & SUPPRESSING)

    @cached_property
    def by_output(self) -> dict[int, Columns]:
        """Returns all columns of each such output, the nearest to `main` first, as a head's outputs are adjacent."""
        places = sorted(range(len(self.sampled.names)), key=lambda place: abs(place - self.main.output))
        found = {place: self._beside(place) for place in places} | {self.main.output: self.main}
        return {place: columns for place, columns in found.items() if columns}

    @cached_property
    def counters(self) -> list[int]:
        """Returns the outputs that may say how many of the rows are not padding."""
        return [
            place
            for place in range(len(self.sampled.names))
            if place not in self.by_output
            and all(
                one.size == self.sampled.batch and one.flat[0] in range(rows + 1)
                for one, rows in zip(self.sampled.of(place), self.row_counts, strict=True)
            )
        ]

    def values(self, columns: Columns) -> np.ndarray:
        """Returns these columns for the rows of all samples, without the rows that are padding."""
        return self._stacked(columns)[self._is_filled]

    @cached_property
    def _is_filled(self) -> np.ndarray:
        """Padding lies past the count, or repeats one number, such as 0 or -1, in all columns but perhaps two."""
        table = self._stacked(self.main)
        repeats = np.maximum((table == 0).sum(axis=1), (table == -1).sum(axis=1))
        is_filled = (repeats < max(4, table.shape[1] - 2)) & np.isfinite(table).all(axis=1)
        for place in self.counters[:1]:
            pairs = zip(self.sampled.of(place), self.row_counts, strict=True)
            is_filled &= np.concatenate([np.arange(rows) < count.flat[0] for count, rows in pairs])
        return is_filled

    def _stacked(self, columns: Columns) -> np.ndarray:
        pairs = zip(self.sampled.of(columns.output), self.row_counts, strict=True)
        return np.concatenate([columns.view(output)[:rows] for output, rows in pairs], dtype=np.float32)

    def _beside(self, place: int) -> Columns | None:
        shapes: Sequence[tuple[int, ...]] = [output.shape for output in self.sampled.of(place)]
        first = self.sampled.outputs[self.main.output]
        batch = len(first) if first.ndim > 2 else 1
        pairs = list(zip(shapes, self.row_counts, strict=True))
        for axes in range(1, len(shapes[0]) + 1):
            width = prod(shapes[0][axes:])
            if width and all(
                prod(shape[:axes]) == batch * rows and prod(shape[axes:]) == width for shape, rows in pairs
            ):
                return Columns(place, width, 0, width)
        if all(len(shape) > 1 and (prod(shape[:-2]), shape[-1]) == (batch, rows) for shape, rows in pairs):
            return Columns(place, shapes[0][-2], 0, shapes[0][-2], is_transposed=True)
        return None


def narrowed(columns: Columns, start: int, count: int) -> Columns:
    return replace(columns, start=start, stop=start + count)
