"""Races other recipes against the one that is held, on more and more pictures, for as long as one may still win."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pipeline.config.recipes import Recipe, other_color, other_scalings
from pipeline.graph.runtime import DoesNotRun
from pipeline.stages.bound import bound_task
from pipeline.stages.recipe.trial import STEADY, Bench, Trial
from pipeline.stages.state import State

ROUNDS = (6, 12, 18, 24, 32, 48, 64, 80, 96, 112, 128)  # the pictures so far
FEWEST_PICTURES, MOST_PICTURES = ROUNDS[0], ROUNDS[-1]
_MARGIN = 1.1  # the factor by which a winner's score is larger
_CLEAR = 2.7  # the standard errors by which it is
_FEW = 20  # this over the number of pictures is added, since a few pictures misjudge the error
_CLEAR_OF_NOTHING = 2.0  # in the place of both, where the held recipe scores next to nothing
_HOPELESS = 2.0  # the standard errors by which a rival may lag at first; later it must lead
_MOST_TELLING = 64  # pictures in which something is found
_MOST_FOR_SCALING = 48  # pictures; a scaling that is no clear winner by then gains little
_ENOUGH = 32  # pictures, to choose among several winners or to see that nothing is found


@dataclass(frozen=True)
class Race:
    """Each rival is as it stood when it left the race, beside the held recipe on the same pictures."""

    held: Trial
    rivals: tuple[tuple[Trial, Trial], ...]
    winner: Trial | None = None
    close: tuple[Trial, ...] = ()  # those that also beat the held recipe, and that the winner does not beat

    @property
    def best(self) -> Recipe:
        return (self.winner or self.held).recipe


@dataclass(frozen=True)
class Finding:
    start: Recipe
    best: Recipe
    scaling: Race
    color: Race | None  # None for a grey network

    @property
    def races(self) -> dict[str, Race]:
        return {"scaling": self.scaling} | ({"color": self.color} if self.color else {})


def search_in(state: State) -> Finding | None:
    """From the config's recipe. None where it cannot be judged, or the model fails on one of the inputs."""
    with suppress(DoesNotRun):
        if state.config.preprocess and (bench := bench_for(state)):
            return search(bench, Recipe.of(state.config.preprocess))
    return None


def bench_for(state: State) -> Bench | None:
    """None without enough pictures, or without a task whose results hold scores. `state` is from before the cut."""
    section, image, pictures = state.config.preprocess, state.image, state.sampling.pictures
    if not (section and image and len(pictures) >= FEWEST_PICTURES and (bound := bound_task(state))):
        return None
    model, decoder = bound
    if not decoder.task.confidence:
        return None
    inputs = state.sampling.of_network(model, 0)[0]
    preprocessing = section.for_network(decoder.network, image.layout, len(inputs[image.name]))
    order = np.random.default_rng(0).permutation(len(pictures))[:MOST_PICTURES]
    return Bench(model, decoder, image.name, preprocessing, inputs, [pictures[at] for at in order])


def search(bench: Bench, start: Recipe) -> Finding:
    """First the scaling, whose effect is larger, and then the colour order."""

    def scalings(held: Recipe) -> Race:
        return _race(bench, held, other_scalings(held, bench.task.preset), _MOST_FOR_SCALING)

    scaling = scalings(start)
    swapped = other_color(scaling.best)
    color = _race(bench, scaling.best, [swapped], MOST_PICTURES) if swapped else None
    if not (color and color.winner):
        return Finding(start, scaling.best, scaling, color)
    # A new scaling was chosen in the wrong colours, so it is chosen again.
    if scaling.winner and (again := scalings(other_color(start) or start)).winner:
        return Finding(start, again.best, again, color)
    return Finding(start, color.best, scaling, color)


def _race(bench: Bench, recipe: Recipe, rivals: Sequence[Recipe], most: int) -> Race:
    """The rivals come likeliest first. Of those that are about as good as the best, the first wins."""
    seen: dict[Recipe, tuple[Trial, Trial]] = {}
    for count in sorted({min(count, most, len(bench.pictures)) for count in ROUNDS}):
        held, trials = bench.trial(recipe, count), [bench.trial(rival, count) for rival in rivals]
        seen |= {trial.recipe: (trial, held) for trial in trials}
        winners = sorted((trial for trial in trials if _beats(trial, held)), key=lambda trial: -trial.score)
        leader = winners[0] if winners else None
        rivals = [trial.recipe for trial in trials if trial is leader or _has_hope(trial, held, leader)]
        if not rivals or (leader and (len(rivals) == 1 or count >= _ENOUGH)):
            break
    if not leader:
        return Race(held, tuple(seen.values()))
    good = [trial for trial in trials if trial.score > held.score and not _beats(leader, trial)]
    winner = next(trial for trial in good if _is_sound(trial, held) and _MARGIN * trial.score >= leader.score)
    return Race(held, tuple(seen.values()), winner, tuple(trial for trial in good if trial is not winner))


def _is_sound(trial: Trial, held: Trial) -> bool:
    return trial.agreement >= STEADY and not trial.saturates and not trial.imagines_more_than(held)


def _beats(trial: Trial, held: Trial) -> bool:
    if not _is_sound(trial, held):
        return False
    ours, theirs = _measures(trial, held)
    has_nothing = np.abs(theirs).mean() < ours.mean() / 20
    needed = _CLEAR_OF_NOTHING if has_nothing else _CLEAR + _FEW / _telling(trial, held)
    is_larger = ours.mean() >= _MARGIN * theirs.mean() and trial.score > held.score
    return bool(is_larger and _lead(ours - theirs) >= needed)


def _has_hope(trial: Trial, held: Trial, leader: Trial | None) -> bool:
    count, telling = len(trial.looks), _telling(trial, held)
    if not telling:
        return count < _ENOUGH
    if trial.saturates and (trial.agreement < STEADY or count > 2 * FEWEST_PICTURES):
        return False
    if telling >= _MOST_TELLING or (leader and _beats(leader, trial)):
        return False
    ours, theirs = _measures(trial, held)
    gain = ours - np.sqrt(_MARGIN) * theirs if theirs.sum() > 0 else ours
    return _lead(gain) >= _HOPELESS * (1.5 * telling / _MOST_TELLING - 1)


def _telling(trial: Trial, held: Trial) -> int:
    """The pictures in which either finds something."""
    return int(np.count_nonzero(trial.weights + held.weights))


def _measures(trial: Trial, held: Trial) -> tuple[np.ndarray, np.ndarray]:
    """A wrong colour order costs confidence and hardly any agreement, which would only add noise."""
    if trial.recipe.color != held.recipe.color and min(trial.agreement, held.agreement) >= STEADY:
        return trial.weights, held.weights
    return trial.scores, held.scores


def _lead(differences: np.ndarray) -> float:
    """In standard errors, as in a paired t-test. Roots are taken, so that many small gains outweigh a large one."""
    roots = np.sign(differences) * np.sqrt(np.abs(differences))
    return float(roots.mean() * np.sqrt(len(roots)) / (roots.std(ddof=1) + 1e-9))
