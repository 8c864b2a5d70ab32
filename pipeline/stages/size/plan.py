"""Works out what a change of size takes, and which sizes would do where it fails."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import onnx_ir as ir

from pipeline import limits
from pipeline.graph.nodes import attribute
from pipeline.graph.ports import ImageInput
from pipeline.stages.size import grids, scalars
from pipeline.stages.size.axes import Part, follows, moves, old
from pipeline.stages.size.follow import follow
from pipeline.stages.size.walk import (
    OUTPUT,
    FreeForm,
    Held,
    Readings,
    SizeDoesNotFit,
    SizeSite,
    SizeWalk,
    SpanningConstant,
    Stop,
)

InputLengths = Mapping[str, int]  # by role: "n", "h" and "w"

_FARTHEST = 256  # how far from a refused length others are tried


@dataclass(frozen=True)
class Planner:
    model: ir.Model
    image: ImageInput
    moving: frozenset[str]  # the roles whose lengths change or are free
    named: Readings = field(default_factory=dict)

    def walk(
        self, before: InputLengths, after: InputLengths, *, traced: bool = True, lenient: bool = False
    ) -> SizeWalk:
        """Every site, with its value at `after`. Raises `Stop`."""

        def attempt(assume_same: bool) -> SizeWalk:
            followed = self.moving | {"h", "w"} if self.moving - {"n"} else self.moving
            sides = {
                role: Part(before[role], after[role], role if role in followed else "", self.moving & {role})
                for role in "nhw"
            }
            walks.append(SizeWalk(sides, assume_same=assume_same, traced=traced, named=self.named))
            return follow(self.model, self.image, walks[-1], lenient=lenient)

        walks: list[SizeWalk] = []
        try:
            walk = self._with_padding(attempt, walks, before) if traced else attempt(assume_same=False)
        except Stop as stop:
            stop.guesses = walks[-1].doubts
            raise
        _constant_outputs(self.model.graph, walk)
        scalars.rebuild(self.model.graph, walk, grids.rebuild(walk))
        return walk

    def _with_padding(
        self, attempt: Callable[[bool], SizeWalk], walks: list[SizeWalk], before: InputLengths
    ) -> SizeWalk:
        """Reads even padding as SAME or as fixed, alike in all layers. `attempt` adds its walk to `walks`."""
        fixed = "a fixed padding, here and in the like layers"
        try:
            walk = attempt(False)
        except SizeDoesNotFit:
            if not (either := walks[0].padded_either):
                raise
            told = _told_of_padding(walks[0])
            shown = told or _shows_same(self._at_rest(before))
            if told is False or not (shown or self._from_tensorflow):
                raise
            walk = attempt(True)
            if not shown:
                walk.rebuilds(either[0], "SAME padding, since this size needs that", fixed, guess=True)
            return walk
        if (told := _told_of_padding(walk)) is not None:
            return attempt(True) if told else walk
        if _shows_same(walk):
            return attempt(True)
        if self._from_tensorflow and (padded := _padded_evenly(walk)):
            walk = attempt(True)
            if any(site.changed and site.what is Held.PADS for site in walk.sites):
                walk.rebuilds(
                    padded, "SAME padding, since the model comes from TensorFlow", fixed, guess=True
                )
        return walk

    def _at_rest(self, lengths: InputLengths) -> SizeWalk:
        sides = {role: Part(lengths[role], lengths[role], role, frozenset(role)) for role in "hw"}
        sides["n"] = Part(lengths["n"], lengths["n"])
        return follow(self.model, self.image, SizeWalk(sides), lenient=True)

    @property
    def _from_tensorflow(self) -> bool:
        return (self.model.producer_name or "").lower().startswith(("tf", "keras", "tensorflow"))

    def nearest(self, before: InputLengths | None, after: InputLengths, role: str) -> list[int] | None:
        """The next lengths below and above that work; None if this one does. `before` is None for a free model."""

        def works(length: int) -> bool:
            rest = before or {side: -(-after[side] // 128) * 128 if side != "n" else 1 for side in after}
            lengths = {**rest, role: length}
            try:
                self.walk(before or lengths, lengths, traced=before is not None, lenient=before is None)
            except Stop:
                return False
            return True

        if works(after[role]):
            return None
        below = range(after[role] - 1, max(0, after[role] - _FARTHEST), -1)
        above = range(after[role] + 1, min(after[role] + _FARTHEST, limits.INPUT_SIDE) + 1)
        return [found for lengths in (below, above) if (found := next(filter(works, lengths), None))]

    def baked_sites(self, lengths: InputLengths) -> list[SizeSite]:
        """What is made for this height and width, and would be rebuilt for others. Raises `Stop` if none works.

        One size may fail where another does not: priors need a multiple of the strides, and a map of one cell
        may have to stay one.
        """
        trials: list[Callable[[int], int]] = [
            lambda n: 2 * n,
            lambda n: -(-2 * n // 128) * 128,
            lambda n: (n // 32 + 1) * 32,
            lambda n: (n - 1) // 64 * 64,
            lambda n: n // 2,
        ]
        stops = []
        for trial in trials:
            other = {role: trial(lengths[role]) or 2 * lengths[role] for role in "hw"}
            try:
                return [site for site in self.walk(lengths, {**lengths, **other}).sites if site.changed]
            except Stop as stop:
                stops.append(stop)
        if not isinstance(stops[0], SizeDoesNotFit):
            raise stops[0]
        return [site for site in self.walk(lengths, lengths).sites if site.freed is not FreeForm.AS_IT_IS]

    def baked_size(self, given: InputLengths, free: frozenset[str]) -> InputLengths | None:
        """The size at which the constants of a model with `free` sides were noted down, if one explains them all."""
        probe = {**given, **dict.fromkeys(free, 256)}
        ratios = set()
        for traced in (True, False):
            try:
                self.walk(probe, probe, traced=traced)
            except Stop as stop:
                ratios |= {stop.ratio, 1 / stop.ratio} if stop.ratio else set()
        sizes = [size for ratio in sorted(ratios or {Fraction(1)}) for size in _with_area(probe, free, ratio)]
        for lengths in (given, *sizes):
            try:
                if not self.walk(lengths, lengths).doubts:
                    return lengths
            except Stop:
                continue
        return None


def _with_area(probe: InputLengths, free: frozenset[str], ratio: Fraction) -> Iterator[InputLengths]:
    """Sizes with `ratio` times the probe's area, the squarest first."""
    area = probe["h"] * probe["w"] * ratio
    heights = range(4, limits.INPUT_SIDE + 1, 4) if "h" in free else [probe["h"]]
    sizes = [(height, int(area / height)) for height in heights if area % height == 0]
    for height, width in sorted(sizes, key=lambda size: max(size) / min(size)):
        if max(height, width) <= 8 * min(height, width) and ("w" in free or width == probe["w"]):
            yield {**probe, "h": height, "w": width}


def _told_of_padding(walk: SizeWalk) -> bool | None:
    """A pool's name in the config is about its window."""
    layers = (
        node for node in walk.padded_either if "Pool" not in node.op_type or any(attribute(node, "pads", ()))
    )
    return next((told for node in layers if (told := walk.told(node)) is not None), None)


def _shows_same(walk: SizeWalk) -> bool:
    return bool(walk.padded_same and walk.padded_either and not walk.padded_fixed)


def _padded_evenly(walk: SizeWalk) -> ir.Node | None:
    """A layer whose padding is SAME's and more than none, in a model that shows no fixed padding."""
    padded = (node for node in walk.padded_either if any(attribute(node, "pads", ())))
    return None if walk.padded_fixed else next(padded, None)


def _constant_outputs(graph: ir.Graph, walk: SizeWalk) -> None:
    """Priors that the model hands out beside its predictions lie along the predictions' axis."""
    tensors = [walk.tensors[value] for value in graph.outputs]
    rows = {
        old(axis): axis for t in tensors if t.old is None for axis in t.shape or () if follows(axis) - {"n"}
    }
    for value, tensor in zip(graph.outputs, tensors, strict=True):
        if tensor.old is None or tensor.computed or tensor.shape is None:
            continue
        shape = tuple(rows.get(old(axis), axis) for axis in tensor.shape)
        if any(map(moves, shape)):
            walk.spans.append(
                SpanningConstant(ir.node(OUTPUT, [], name=value.name), 0, tensor.old, shape, False)
            )
        elif rows and tensor.old.size > 16:
            walk.doubts.append(
                f'the output "{value.name}" is a constant and was kept; it may depend on the size'
            )
