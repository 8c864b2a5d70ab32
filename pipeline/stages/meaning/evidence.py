"""Runs the network on pictures and on moved copies, and counts how often the results follow."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

from pipeline.pictures.moves import move_of
from pipeline.stages.bench import Bench
from pipeline.tasks.decoder import Decoder
from pipeline.tasks.following import Moved, Tally

_FEWEST_PICTURES, _MOST_PICTURES = 8, 16  # in which something is found
_MOST_LOOKED_AT = 48
_ENOUGH_CASES = 20
MOST_RESULTS = 64  # of a picture; more would only slow the NMS


@dataclass(frozen=True)
class Evidence:
    tallies: tuple[Tally, ...]  # the main one first
    pictures: int  # that were looked at

    @property
    def failed(self) -> list[Tally]:
        return [tally for tally in self.tallies if tally.fails]

    @property
    def outcome(self) -> Literal["holds", "fails", "untested"]:
        return (
            "fails" if self.failed else "holds" if self.tallies and self.tallies[0].is_telling else "untested"
        )


def decoders_for(decoder: Decoder) -> tuple[Decoder, Decoder]:
    """Returns the decoders for a picture and for its moved copies.

    Only confident results are followed, and they may be found again with a far lower score.
    """
    confident = replace(decoder, least_score=decoder.task.least_shown, most_results=MOST_RESULTS)
    return confident, replace(confident, least_score=confident.least_score / 3)


def gather(bench: Bench, decoder: Decoder) -> Evidence:
    """Takes one picture after another until the task's main claim has cases enough."""
    task, recipe = decoder.task, bench.recipe
    if not task.moves:
        return Evidence((), 0)
    confident, unsure = decoders_for(decoder)
    pairs, tallies, turns, looked_at = list[Moved](), list[Tally](), count(), 0
    for path in bench.pictures[:_MOST_LOOKED_AT]:
        frame, looked_at = bench.frame(recipe, path), looked_at + 1
        before = bench.result(confident, recipe, frame)
        if task.is_empty(before):
            continue
        turn = next(turns)
        for move in (move_of(name, decoder.network, turn) for name in task.moves):
            pairs.append(Moved(before, bench.result(unsure, recipe, move.apply(frame)), move))
        if turn + 1 >= _FEWEST_PICTURES:
            tallies = list(task.follows(pairs))
            if tallies[0].cases >= _ENOUGH_CASES or turn + 1 == _MOST_PICTURES:
                return Evidence(tuple(tallies), looked_at)
    return Evidence(tuple(task.follows(pairs)) if pairs else (), looked_at)
