"""Turns the keys of [outputs] into the form of a raw head, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from pipeline.errors import Refused, quoted
from pipeline.graph.ports import shape_text
from pipeline.portable.boxes import FACE_OVERLAP, NMS_OVERLAP
from pipeline.tasks.dense.form import DenseForm, Grid, Level, Part
from pipeline.tasks.dense.layout import in_arrays, locate
from pipeline.tasks.references import parse_reference, reference
from pipeline.tasks.task import OutputSamples, Setting

ROLES = ("scores", "objectness", "boxes", "keypoints")
NEEDED = ("strides", "scores", "boxes", "score_function", "box_coding")
_CHOICES = ("score_function", "background", "box_coding", "box_unit", "cell_offset", "order", "anchor_layout")
KEYS = ("strides", "anchors_per_cell", *ROLES, *_CHOICES, "variances", "anchors")


def form_of(keys: Mapping[str, Any], sampled: OutputSamples) -> DenseForm:
    """`keys` holds at least those that are `NEEDED`. Refuses keys that do not fit the outputs or each other."""
    counts = _for_each_level(
        keys, "anchors_per_cell", [len(one) // 2 for one in keys.get("anchors", ())] or [1]
    )
    grids = [Grid(stride, count) for stride, count in zip(keys["strides"], counts, strict=True)]
    grids, parts = _parts(keys, grids, sampled)
    anchors = _anchors(keys, grids)
    levels = tuple(
        Level(grid, anchors=anchors[at], **{role: found[at] for role, found in parts.items()})
        for at, grid in enumerate(grids)
    )
    choices = {key: keys[key] for key in _CHOICES if key in keys}
    form = DenseForm(
        levels, variances=tuple(keys.get("variances", (1, 1))), kept_classes=sampled.classes, **choices
    )
    _require_widths(form)

    def is_in_unit_range(part: Part | None) -> bool:
        runs = (
            (in_arrays(part, grids[0], sampled.network, form.anchor_layout, run) for run in sampled.runs)
            if part
            else ()
        )
        return all(numbers.min() >= 0 and numbers.max() <= 1.01 for numbers in runs)

    first, per_part = levels[0], counts[0] if form.anchor_layout == "by-part" else 1
    if form.score_function == "none" and not is_in_unit_range(first.scores):
        raise Refused(
            'the scores do not lie between 0 and 1; write "sigmoid" or "softmax"',
            key="outputs.score_function",
        )
    squashed = (
        replace(first.boxes, stop=first.boxes.start + 2) if form.box_coding == "sigmoid-exp" else first.boxes
    )
    numbers = first.keypoints.count // per_part if first.keypoints else 2
    stated = sampled.stated.keypoints
    has_scores = numbers % 3 == 0 and (numbers % 2 or form.box_coding == "bins")
    return replace(
        form,
        objectness_is_logit=not is_in_unit_range(first.objectness),
        boxes_are_squashed=form.box_coding in ("bins", "sigmoid-exp", "sigmoid-square")
        and is_in_unit_range(squashed),
        keypoint_numbers=stated[1] if stated and np.prod(stated) == numbers else 3 if has_scores else 2,
        iou=FACE_OVERLAP if first.keypoints and not has_scores else NMS_OVERLAP,
    )


def settings(form: DenseForm, outputs: Sequence[str]) -> dict[str, Setting]:
    """Returns the keys that state this form, without those that hold what would be assumed anyway."""

    def short(values: list[Any]) -> Any:
        return values[0] if len(set(values)) == 1 else values

    keys: dict[str, Any] = {"strides": [_plain(level.grid.stride) for level in form.levels]}
    if (counts := short([level.grid.anchors_per_cell for level in form.levels])) != 1:
        keys |= {"anchors_per_cell": counts, "anchor_layout": form.anchor_layout}
    for role in ROLES:
        if all(parts := [getattr(level, role) for level in form.levels]):
            keys[role] = short(
                [reference(outputs[one.output], one.start, one.stop, one.width) for one in parts]
            )
    keys |= {"score_function": form.score_function} | (
        {} if form.background == "none" else {"background": form.background}
    )
    keys |= {
        "box_coding": form.box_coding,
        "box_unit": form.box_unit,
        "cell_offset": _plain(form.cell_offset),
    }
    keys |= ({} if form.order == "xy" else {"order": form.order}) | (
        {} if form.variances == (1, 1) else {"variances": list(form.variances)}
    )
    if form.box_unit == "anchor":
        keys["anchors"] = [list(map(_plain, level.anchors)) for level in form.levels]
    return keys


def _plain(number: float) -> float:
    return int(number) if number == int(number) else round(number, 4)


def _for_each_level(keys: Mapping[str, Any], key: str, default: list[Any]) -> list[Any]:
    given, levels = keys.get(key, default), len(keys["strides"])
    given = given if isinstance(given, list) else [given]
    if len(given) not in (1, levels):
        named = key if key in keys else "anchors"
        raise Refused(
            f"{len(given)} entries for {levels} strides; give one for each stride, in their order",
            key=f"outputs.{named}",
        )
    return given * (levels // len(given))


def _parts(
    keys: Mapping[str, Any], grids: list[Grid], sampled: OutputSamples
) -> tuple[list[Grid], dict[str, list[Part]]]:
    """Tries both layouts of maps and both roundings of cells, and takes the first that fits all outputs."""
    refusals, layout = [], keys.get("anchor_layout", "by-cell")
    for rounds_down, channels_last in product((False, True), repeat=2):
        grids = [replace(grid, rounds_down=rounds_down) for grid in grids]
        try:
            return grids, {
                role: [
                    _part(role, text, grids, at, sampled, layout, channels_last)
                    for at, text in enumerate(_for_each_level(keys, role, []))
                ]
                for role in ROLES
                if role in keys
            }
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _part(
    role: str,
    text: str,
    grids: Sequence[Grid],
    level: int,
    sampled: OutputSamples,
    layout: Any,
    channels_last: bool,
) -> Part:
    """Reads an output's name, perhaps with a range of each anchor's numbers, as in `head[5:85]`."""
    key, grid = f"outputs.{role}", grids[level]
    name, start, stop = parse_reference(text, sampled.names, key)
    shape = sampled.outputs[place := sampled.names.index(name)].shape
    if not (part := locate(place, shape, grids, level, sampled.network, layout, channels_last=channels_last)):
        raise Refused(
            f"{quoted(name)} is {shape_text(shape)}, and at {sampled.network} the stride {grid.stride:g} has "
            f"{grid.cells(sampled.network)} cells, with anchors_per_cell = {grid.anchors_per_cell}; "
            "check that key, outputs.strides and the order of the names",
            key=key,
        )
    part = replace(part, start=start, stop=part.width if stop is None else stop)
    if not part.start < part.stop <= part.width:
        raise Refused(
            f"{quoted(name)} has {part.width} numbers an anchor; give a range within [0:{part.width}]",
            key=key,
        )
    return part


def _anchors(keys: Mapping[str, Any], grids: Sequence[Grid]) -> list[tuple[float, ...]]:
    if keys.get("box_unit") != "anchor":
        return [()] * len(grids)
    lengths = [2 * grid.anchors_per_cell for grid in grids]
    if list(map(len, keys.get("anchors", ()))) != lengths:
        raise Refused(
            f"give a list for each stride, with each anchor's width and height in pixels: {lengths} numbers, "
            "as in [[10, 13, 16, 30], [30, 61, 62, 45]]",
            key="outputs.anchors",
        )
    return list(map(tuple, keys["anchors"]))


def _require_widths(form: DenseForm) -> None:
    first = form.levels[0]
    for level in form.levels:
        per_part = level.grid.anchors_per_cell if form.anchor_layout == "by-part" else 1
        boxes, points = (part.count / per_part if part else 0 for part in (level.boxes, level.keypoints))
        rules = {
            "scores": (
                level.scores.count == first.scores.count and len(form.classes) > 0,
                "a score for each class",
            ),
            "objectness": (not level.objectness or level.objectness.count == per_part, "one number"),
            "boxes": (boxes % 4 == 0 and boxes > 4, "four equal sets of bins")
            if form.box_coding == "bins"
            else (boxes == 4, "four numbers"),
            "keypoints": (points % 2 == 0 or points % 3 == 0, "two or three numbers for each point"),
        }
        for role, (holds, wanted) in rules.items():
            if not holds or (
                role == "keypoints"
                and level.keypoints
                and first.keypoints
                and level.keypoints.count != first.keypoints.count
            ):
                raise Refused(
                    f"an anchor has {getattr(level, role).count} numbers at stride {level.grid.stride:g}, and this "
                    f'takes {wanted}, alike at every stride; name another output, or a range as in "head[0:4]"',
                    key=f"outputs.{role}",
                )
