"""The [preprocess] table of `prep init`: each key with its value, and with what settled it or that it is a guess."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipeline.commands.init.evidence import comments
from pipeline.commands.init.example.solve import Solved
from pipeline.config.recipes import ASPECTS, Aspect, Recipe
from pipeline.config.template import Entry, Table
from pipeline.stages.recipe.search import Finding
from pipeline.tasks.task import Preset, Setting

_MEANINGS = {
    "color": "rgb, bgr or gray",
    "divide_by": "x = (pixel / divide_by - mean) / std",
    "mean": "in the order of `color`",
    "std": "likewise",
    "fit": "stretch, crop, letterbox or letterbox-center",
    "pad": "the letterbox's grey",
    "crop_fraction": "the share of the picture that is kept",
    "interpolation": "of the resize",
}
_NEUTRAL = {"divide_by": 1, "mean": 0, "std": 1}


@dataclass(frozen=True)
class Draft:
    """The table so far."""

    why: str
    values: Mapping[str, Setting]
    settled: Mapping[str, str] = field(
        default_factory=dict
    )  # by key: what settled it. The others are guesses.
    comments: tuple[str, ...] = ()

    @staticmethod
    def of_preset(preset: Preset, *, grey: bool) -> "Draft":
        draft = Draft(f"what it was trained on; the guesses are as for {preset.source}", preset.preprocess)
        if not grey:
            return draft
        numbers = Recipe.of(preset.preprocess).as_color("gray").keys
        values = {key: numbers.get(key, value) for key, value in preset.preprocess.items()}
        return replace(draft, values=values).settling("the input has one channel", "color")

    @property
    def guessed(self) -> list[Aspect]:
        return [
            aspect for aspect, keys in ASPECTS.items() if self.values.keys() & set(keys) - self.settled.keys()
        ]

    def settling(self, reason: str, *aspects: Aspect) -> "Draft":
        return replace(
            self, settled={key: reason for aspect in aspects for key in ASPECTS[aspect]} | dict(self.settled)
        )

    def with_example(self, solved: Solved) -> "Draft":
        """What the example leaves open stays as it was. The interpolation is too slight for a doubt."""
        values, is_fit_open = dict(solved.keys), "fit" in solved.open_keys
        if is_fit_open:
            values = {key: value for key, value in values.items() if key not in ASPECTS["fit"]}
            values |= {key: value for key, value in self.values.items() if key in ASPECTS["fit"]}
        still_open = {*solved.open_keys, *(ASPECTS["fit"] if is_fit_open else ())} - {"interpolation"}
        settled = {key: "from your example" for key in _MEANINGS if key not in still_open}
        return Draft("what it was trained on", values, dict(self.settled) | settled)

    def with_finding(self, finding: Finding) -> "Draft":
        """Takes the best recipe. The pictures settle an aspect where it beats each other one that would matter."""
        best, start, draft = finding.best, finding.start, self
        if best.keys != start.keys:
            numbers = {key: value for key, value in best.keys.items() if value != _NEUTRAL.get(key)}
            rest = {key: value for key, value in self.values.items() if key not in best.keys}
            draft = replace(
                draft, values=(numbers if numbers.keys() & _NEUTRAL else numbers | {"divide_by": 1}) | rest
            )
        if best.fit != start.fit:
            rest = {key: value for key, value in draft.values.items() if key not in ASPECTS["fit"]}
            draft = replace(draft, values=rest | best.fit_keys)
        for aspect in () if finding.is_family else set(self.guessed) - finding.still_open.keys():
            has_won = aspect in finding.races and finding.races[aspect].winner
            draft = draft.settling(
                "won on your pictures" if has_won else "borne out by your pictures", aspect
            )
        return replace(draft, comments=tuple(comments(finding)))

    def table(self, *, on: bool) -> Table:
        keys = [
            Entry(
                key,
                self.values[key],
                f"{self.settled[key]}: {meaning}" if key in self.settled else meaning,
                key not in self.settled,
            )
            for key, meaning in _MEANINGS.items()
            if key in self.values
        ]
        keys += [
            Entry(key, _NEUTRAL[key], _MEANINGS[key], on=False)
            for key in ("mean", "std")
            if key not in self.values
        ]
        return Table("preprocess", self.why, keys, on, self.comments)
