"""Tests whether results follow their picture when it is moved. These are the tests for all but detections."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from pipeline.pictures.moves import Move
from pipeline.portable.fit import PixelMap

Result = TypeVar("Result")

_FEWEST_CASES = 5  # A test with fewer cases says nothing.
_UNMOVED = 0.02  # A map that a shift changes by less is too plain to show whether it follows.


@dataclass(frozen=True)
class Moved(Generic[Result]):
    """The results for one frame, and for the same frame after a move."""

    before: Result
    after: Result
    move: Move


@dataclass(frozen=True)
class Tally:
    """How often one thing held that the task claims."""

    claim: str  # with {} for the counts, as in "{} boxes moved with a shifted picture"
    held: int
    cases: int
    least: float  # the fraction of the cases in which it must hold

    @staticmethod
    def of(claim: str, outcomes: Iterable[Any], least: float) -> "Tally":
        outcomes = list(map(bool, outcomes))
        return Tally(claim, sum(outcomes), len(outcomes), least)

    @property
    def is_telling(self) -> bool:
        return self.cases >= _FEWEST_CASES

    @property
    def fails(self) -> bool:
        """One miss is always forgiven, since a network may really change its mind."""
        return self.is_telling and self.held + 1 < self.least * self.cases

    def __str__(self) -> str:
        return self.claim.format(f"{self.held} of {self.cases}")


# The first tally is the main one: the claim counts as tested only if that has cases enough.
Follows = Callable[[Sequence[Moved]], Iterable[Tally]]


def stays(claim: str, is_same: Callable[[Any, Any], bool], least: float = 0.5) -> Follows:
    """Returns the test for a result that no move should change."""
    return lambda pairs: [Tally.of(claim, (is_same(pair.before, pair.after) for pair in pairs), least)]


def map_follows(
    moved: Callable[[Result, PixelMap], Result],
    agreement: Callable[[Sequence[Result], Sequence[Result]], float],
) -> Follows:
    """Returns the test for a map: the shift must explain its change better than a wrong shift does.

    The wrong ones are none, half, double, and one along the other axis. A segmenter changes its mind too often for
    a test of the agreement itself.
    """

    def outcomes(pairs: Sequence[Moved]) -> Iterator[bool]:
        for pair in pairs:
            size, (x, y) = pair.move.map.source, pair.move.map.offset
            before = [moved(pair.before, PixelMap(size, size))]
            true, unmoved, *others = (
                agreement(before, [moved(pair.after, PixelMap(size, size, offset=back))])
                for back in ((-x, -y), (0, 0), (-x / 2, -y / 2), (-2 * x, -2 * y), (-y, -x))
            )
            if unmoved < 1 - _UNMOVED:
                yield true > max(unmoved, *others)

    return lambda pairs: [Tally.of("{} maps moved with a shifted picture", outcomes(pairs), 0.4)]


def vector_stays(pairs: Sequence[Moved[np.ndarray]]) -> Iterator[Tally]:
    """A moved picture's vector must be nearer to that of its own picture than to most others."""
    before, after = (np.array([getattr(pair, side) for pair in pairs], float) for side in ("before", "after"))
    distances = np.array([np.linalg.norm(before - vector, axis=1) for vector in after])
    nearer = (distances <= distances.diagonal()[:, None]).mean(axis=1) if pairs else []
    yield Tally.of("{} vectors stayed near their own picture's", (one < 0.35 for one in nearer), 0.6)
