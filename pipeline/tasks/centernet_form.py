"""Which of a CenterNet's maps is which, and in what units. The config's keys decide, and then the values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

import numpy as np

from pipeline.errors import Refused, quoted
from pipeline.portable.boxes import FACE_OVERLAP, NMS_OVERLAP
from pipeline.tasks import grid
from pipeline.tasks.maps import sides_and_channels
from pipeline.tasks.references import parse_reference
from pipeline.tasks.rows import as_rows
from pipeline.tasks.scores import ScoreKind, kind_by_values, probabilities
from pipeline.tasks.task import OutputSamples, Setting, UnfitOutputs

_ROLES = ("heat", "size", "offset", "landmarks")
KEYS = (*_ROLES, "log_size", "order")

_WANTED = "a heat map of 1 x classes x height x width at a stride of 4 or more, with maps of size and offset"
_WORDS = {  # in the names that exporters give to outputs
    "heat": {"heat", "heatmap", "hm"},
    "size": {"scale", "size", "wh"},
    "offset": {"off", "offset", "offsets", "reg"},
    "landmarks": {"hps", "kps", "landmark", "landmarks", "lm"},
}
_HOTTEST = 20  # the cells of each sample at which the other maps are read, since only there were they trained
_COLD = 0.25  # most of a heat map stays under this
_LARGEST_LOGARITHM = 6  # of a size in cells; more would be 1600 pixels at stride 4


@dataclass(frozen=True)
class Channels:
    """Some or all of an output's channels."""

    output: int
    start: int
    stop: int
    is_whole: bool = True

    @property
    def count(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class CenterForm:
    channel_axis: int
    stride: int
    heat: Channels
    scores: ScoreKind
    size: Channels | None = None  # in cells
    offset: Channels | None = None  # of the centre, in cells
    landmarks: Channels | None = None
    log_size: bool = False
    order: Literal["xy", "yx"] = "xy"  # of the pairs in those three
    from_cell_centres: bool = True  # the offset starts there, and not at the cell's top left corner
    landmarks_in_box: bool = False  # as shares of the box, and not as offsets from the cell
    kept_classes: tuple[int, ...] = ()
    iou: float | None = FACE_OVERLAP

    @property
    def parts(self) -> list[Channels]:
        return list(filter(None, (self.heat, self.size, self.offset, self.landmarks)))


def is_usual(sampled: OutputSamples) -> bool:
    """Maps of one stride, with a cold one among them. A lone map must be at stride 4, and cold in every class."""
    form = find_form(sampled)
    if any(output.ndim != 4 for output in sampled.outputs):
        return False
    if form.size:
        return _is_cold(sampled, form.heat, form.channel_axis)
    is_alone = len(sampled.outputs) == 1 and form.stride == 4 and form.heat.count > 1
    return is_alone and _is_cold(sampled, form.heat, form.channel_axis)


def find_form(sampled: OutputSamples) -> CenterForm:
    axis, stride, maps = _maps(sampled)
    roles = {
        role: _named(role, str(sampled.keys[role]), sampled, maps) for role in _ROLES if role in sampled.keys
    }
    if "heat" not in roles:
        maps = _taken_apart(sampled, maps[0], axis) if len(maps) == 1 else maps
    free = [part for part in maps if not any(_overlap(part, taken) for taken in roles.values())]
    for part in list(free):
        words = set(re.findall("[a-z]+", sampled.names[part.output].lower())) if part.is_whole else set()
        for role in [role for role in _ROLES if role not in roles and words & _WORDS[role]][-1:]:
            if _can_be(role, part):
                roles[role] = free.pop(free.index(part))
    if "heat" not in roles:
        if not free:
            raise UnfitOutputs(_WANTED)
        roles["heat"] = free.pop(free.index(min(free, key=lambda part: _warmth(sampled, part, axis))))

    heat = _values(sampled, roles["heat"], axis)
    hottest = [np.argsort(-one.max(axis=1), kind="stable")[:_HOTTEST] for one in heat]

    def at_peaks(part: Channels) -> np.ndarray:
        return np.concatenate(
            [one[at] for one, at in zip(_values(sampled, part, axis), hottest, strict=True)]
        )

    # A size is larger than an offset, and so is its logarithm.
    for role in (role for role in _ROLES if role not in roles):
        if fitting := [part for part in free if _can_be(role, part)]:
            roles[role] = free.pop(free.index(max(fitting, key=lambda part: float(at_peaks(part).mean()))))
    size, offset, landmarks = (roles.get(role) for role in _ROLES[1:])
    form = CenterForm(
        axis, stride, roles["heat"], _kind(sampled, roles["heat"], axis), size, offset, landmarks
    )
    in_box = bool(size and landmarks and np.mean(np.abs(at_peaks(landmarks) - 0.5) < 0.6) > 0.9)
    are_small = bool(size and max(one.max() for one in _values(sampled, size, axis)) < _LARGEST_LOGARITHM)
    log_size = bool(size and sampled.keys.get("log_size", are_small))
    is_like_centerface = log_size and in_box
    return replace(
        form,
        log_size=log_size,
        order="yx" if sampled.keys.get("order", "yx" if is_like_centerface else "xy") == "yx" else "xy",
        from_cell_centres=not offset or is_like_centerface or bool(at_peaks(offset).mean() < 0.2),
        landmarks_in_box=in_box,
        iou=NMS_OVERLAP if size and not in_box else FACE_OVERLAP,
    )


def settings(form: CenterForm, outputs: Sequence[str]) -> dict[str, Setting]:
    """A lone heat map leaves nothing to choose."""
    if len(form.parts) == 1 and len(outputs) == 1:
        return {}
    keys: dict[str, Setting] = {
        role: outputs[part.output] + ("" if part.is_whole else f"[{part.start}:{part.stop}]")
        for role in _ROLES
        if (part := getattr(form, role))
    }
    return keys | ({"log_size": form.log_size} if form.size else {}) | {"order": form.order}


def _maps(sampled: OutputSamples) -> tuple[int, int, list[Channels]]:
    """The channel axis, and the finest stride at which there are maps, with those maps."""
    found: dict[tuple[int, int], list[Channels]] = {}
    for place, output in enumerate(sampled.outputs):
        for axis in (1, 3) if output.ndim == 4 and output.dtype.kind == "f" else ():
            size, channels = sides_and_channels(output.shape, axis)
            if stride := grid.stride_of(size, sampled.network):
                found.setdefault((stride, axis), []).append(Channels(place, 0, channels))
    if not found:
        raise UnfitOutputs(_WANTED)
    stride, axis = min(found, key=lambda key: (-len(found[key]), key))
    return axis, stride, found[stride, axis]


def _named(role: str, text: str, sampled: OutputSamples, maps: Sequence[Channels]) -> Channels:
    """From an output's name, perhaps with a range of channels as in `head[0:10]`."""
    by_name, key = {sampled.names[part.output]: part for part in maps}, f"outputs.{role}"
    name, start, stop = parse_reference(text, by_name, key, "map among the outputs")
    part = whole = by_name[name]
    if name != text:
        part = Channels(whole.output, start, whole.stop if stop is None else stop, is_whole=False)
    if not part.start < part.stop <= whole.stop:
        raise Refused(
            f"{quoted(name)} has {whole.count} channels; give a range within [0:{whole.count}]", key=key
        )
    if not _can_be(role, part):
        wanted = "two for each landmark" if role == "landmarks" else "two"
        way_out = f"name another output, or its channels as in {quoted(name + '[0:2]')}"
        raise Refused(
            f"{quoted(text)} has {part.count} channels, and this takes {wanted}; {way_out}", key=key
        )
    return part


def _can_be(role: str, part: Channels) -> bool:
    return role == "heat" or (part.count % 2 == 0 if role == "landmarks" else part.count == 2)


def _overlap(one: Channels, other: Channels) -> bool:
    return one.output == other.output and one.start < other.stop and other.start < one.stop


def _taken_apart(sampled: OutputSamples, whole: Channels, axis: int) -> list[Channels]:
    """One output may join the maps: cold channels first, then a size and an offset in either order."""

    def channels(start: int, stop: int) -> Channels:
        return Channels(whole.output, start, stop, is_whole=False)

    cold = takewhile(lambda at: _is_cold(sampled, channels(at, at + 1), axis), range(whole.count))
    rest = whole.count - sum(1 for _ in cold)
    classes = whole.count - min(rest + rest % 2, 4)
    if not 0 < rest <= 4 or classes < 1:
        return [whole]
    return [channels(0, classes), *(channels(at, at + 2) for at in range(classes, whole.count, 2))]


def _values(sampled: OutputSamples, part: Channels, axis: int) -> list[np.ndarray]:
    return [as_rows(output, axis)[:, part.start : part.stop] for output in sampled.of(part.output)]


def _kind(sampled: OutputSamples, part: Channels, axis: int) -> ScoreKind:
    return sampled.score_kinds[part.output] or kind_by_values(_values(sampled, part, axis))


def _warmth(sampled: OutputSamples, part: Channels, axis: int) -> float:
    """Were these channels the heat map: the usual score of a cell's best class."""
    best = np.concatenate([one.max(axis=1) for one in _values(sampled, part, axis)])
    return float(probabilities(np.median(best, keepdims=True), _kind(sampled, part, axis))[0])


def _is_cold(sampled: OutputSamples, part: Channels, axis: int) -> bool:
    return _warmth(sampled, part, axis) < _COLD
