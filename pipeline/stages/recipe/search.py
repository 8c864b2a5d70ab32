"""Races other recipes against the one that is held, on more and more pictures, for as long as one may still win."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pipeline.config.recipes import ASPECTS, Aspect, Recipe, other_color, other_fits, other_scalings
from pipeline.graph.runtime import DoesNotRun
from pipeline.stages.bench import MOST_PICTURES, Bench, bench_for
from pipeline.stages.recipe.confidence import ConfidenceJudge
from pipeline.stages.recipe.judge import Judge, Trial
from pipeline.stages.recipe.steadiness import SteadinessJudge
from pipeline.stages.state import State

FEWEST_PICTURES = 6
_ABOUT_AS_GOOD = 1.1  # A score that is smaller by less than this factor is.
_MOST: dict[Aspect, int] = {"scaling": 48, "color": MOST_PICTURES, "fit": 48}  # pictures; more gain little
_ENOUGH = 32  # pictures, to choose among several winners
_SETTLING = (12, 24, 48)  # the numbers of pictures on which a guess may be settled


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
    judge: Judge
    start: Recipe
    best: Recipe
    races: dict[Aspect, Race]  # A grey network has none for the colour order.
    # For each guessed aspect: the other recipes that would change the results, and that the best does not beat.
    still_open: dict[Aspect, list[Recipe]]
    is_family: bool = False  # The best recipe is the one with which the model's family is trained.


def search_in(
    state: State, guessed: Collection[Aspect], aspects: Collection[Aspect] = tuple(ASPECTS)
) -> Finding | None:
    """Starts from the config's recipe. Returns None with too few pictures, or if the model fails on one.

    It tries to better these `aspects`, and to settle those that are `guessed`.
    """
    is_task_known = state.task_is_borne_out or not state.config.is_guessed("outputs", ["task"])
    with suppress(DoesNotRun):
        if len(state.sampling.pictures) >= FEWEST_PICTURES and (bench := bench_for(state)):
            return _Search(bench, aspects, guessed).run(state.family_recipe if is_task_known else None)
    return None


class _Search:
    def __init__(self, bench: Bench, aspects: Collection[Aspect], guessed: Collection[Aspect]) -> None:
        self._bench, self._aspects, self._guessed, decoder = bench, aspects, guessed, bench.decoder
        self._task = decoder.task if decoder else None
        has_scores = decoder and decoder.task.confidence
        self._judge: Judge = (
            ConfidenceJudge(bench, decoder)
            if decoder and has_scores
            else SteadinessJudge(bench, is_guess=bool(guessed))
        )

    def run(self, family: Recipe | None) -> Finding:
        """Settles the scaling first, whose effect is the largest, then the colour order, and then the fit."""
        start = self._bench.recipe
        races: dict[Aspect, Race] = {}
        best = start
        if "scaling" in self._aspects:
            races["scaling"] = self._race("scaling", best)
            best = races["scaling"].best
        if "color" in self._aspects and other_color(best):
            races["color"] = self._race("color", best)
            best = races["color"].best
            # A new scaling was chosen in the wrong colours, so it is chosen again.
            if "scaling" in races and races["scaling"].winner and races["color"].winner:
                again = self._race("scaling", other_color(start) or start)
                races["scaling"], best = (again, again.best) if again.winner else (races["scaling"], best)
        variants = map(Recipe.of, self._task.preset.variants if self._task else ())
        if family and any(map(best.is_like, (family, *variants))):
            # Larger objects score higher, so another fit may win although the family was not trained with it.
            return Finding(self._judge, start, best, races, {}, is_family=True)
        if "fit" in self._aspects and self._judge.judges_fit:
            races["fit"] = self._race("fit", best)
            best = races["fit"].best
        still_open = {aspect: rivals for aspect in self._guessed if (rivals := self._unbeaten(aspect, best))}
        return Finding(self._judge, start, best, races, still_open)

    def _rivals(self, aspect: Aspect, recipe: Recipe) -> list[Recipe]:
        if aspect == "scaling":
            return other_scalings(recipe, self._task.preset if self._task else None)
        if aspect == "color":
            return list(filter(None, [other_color(recipe)]))
        return other_fits(recipe, may_crop=not self._task or "shifted" not in self._task.moves)

    def _counts(self, counts: Sequence[int], most: int) -> list[int]:
        return sorted(
            {min(count, most, self._judge.rounds[-1], len(self._bench.pictures)) for count in counts}
        )

    def _race(self, aspect: Aspect, recipe: Recipe) -> Race:
        """The rivals come likeliest first. Of those that are about as good as the best, the first wins."""
        judge, rivals = self._judge, self._rivals(aspect, recipe)
        seen: dict[Recipe, tuple[Trial, Trial]] = {}
        for count in self._counts(judge.rounds, _MOST[aspect]):
            held, trials = judge.trial(recipe, count), [judge.trial(rival, count) for rival in rivals]
            seen |= {trial.recipe: (trial, held) for trial in trials}
            leader = max(
                (one for one in trials if judge.beats(one, held)), key=lambda one: one.score, default=None
            )
            rivals = [one.recipe for one in trials if one is leader or judge.has_hope(one, held, leader)]
            if not rivals or (leader and (len(rivals) == 1 or count >= _ENOUGH)):
                break
        if not leader:
            return Race(held, tuple(seen.values()))
        good = [trial for trial in trials if trial.score > held.score and not judge.beats(leader, trial)]
        winner = next(
            one for one in good if not judge.flaw(one, held) and _ABOUT_AS_GOOD * one.score >= leader.score
        )
        return Race(held, tuple(seen.values()), winner, tuple(trial for trial in good if trial is not winner))

    def _unbeaten(self, aspect: Aspect, best: Recipe) -> list[Recipe]:
        judge, rivals = self._judge, self._rivals(aspect, best)
        can_beat = aspect != "fit" or judge.judges_fit
        for count in self._counts(_SETTLING if can_beat else _SETTLING[:1], MOST_PICTURES):
            rivals = [
                rival
                for rival in rivals
                if not (can_beat and judge.beats(judge.trial(best, count), judge.trial(rival, count)))
                and not judge.gives_the_same(best, rival, count)
            ]
        return rivals
