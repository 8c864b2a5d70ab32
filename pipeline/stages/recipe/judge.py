"""What the search needs of a way to judge recipes without labels."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from pipeline.config.recipes import Recipe


class Trial(Protocol):
    """How a network does on some pictures under one recipe."""

    @property
    def recipe(self) -> Recipe: ...

    @property
    def score(self) -> float: ...

    @property
    def pictures(self) -> int: ...

    @property
    def parts(self) -> dict[str, float]:
        """The figures that the score is made of, by name."""


AnyTrial = TypeVar("AnyTrial", bound=Trial)


class Judge(Protocol[AnyTrial]):
    explanation: str  # a sentence that says what a score is
    rounds: Sequence[int]  # the numbers of pictures after which the trials are compared
    judges_fit: bool  # whether scores under two fits can be compared

    def trial(self, recipe: Recipe, count: int) -> AnyTrial:
        """Tries the recipe on the first `count` pictures."""

    def flaw(self, trial: AnyTrial, held: AnyTrial | None = None) -> str | None:
        """Says what keeps a trial from winning whatever its score, as in "the model saturates"."""

    def beats(self, trial: AnyTrial, other: AnyTrial) -> bool:
        """Says whether the first is clearly better."""

    def has_hope(self, trial: AnyTrial, held: AnyTrial, leader: AnyTrial | None) -> bool:
        """Says whether a rival may still win on more pictures."""

    def gives_the_same(self, one: Recipe, other: Recipe, count: int) -> bool:
        """Says whether the choice between two recipes makes no difference to the results."""
