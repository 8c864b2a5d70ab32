"""Turns the keys of [outputs] into the form of decoded rows, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.errors import Refused, quoted
from pipeline.graph.ports import shape_text
from pipeline.portable.boxes import FACE_OVERLAP, NMS_OVERLAP
from pipeline.tasks.references import parse_reference, reference
from pipeline.tasks.table import contents
from pipeline.tasks.table.form import ROLES, Columns, RowsForm
from pipeline.tasks.table.layout import Tables, box_table, narrowed
from pipeline.tasks.table.readings import codings, readings
from pipeline.tasks.task import OutputSamples, Setting, UnfitOutputs

_CHOICES = ("score_function", "background", "box_format", "box_unit", "order", "keypoint_unit")
KEYS = (*ROLES, "row_count", *_CHOICES, "nms")

_WIDTHS = {"boxes": 4, "objectness": 1, "labels": 1, "picture_index": 1}


def find_form(sampled: OutputSamples) -> RowsForm:
    """Keys that the config leaves out come from the likeliest reading that agrees with those that it gives."""
    given = {key: _single(key, value) for key, value in sampled.keys.items()}
    if given.keys() >= {"boxes", "scores"}:
        return _form_of(given, sampled)
    if not (found := [reading.keys for group in readings(sampled) for reading in group]):
        raise UnfitOutputs(
            "rows of decoded boxes with their scores. prep found none by itself, so it needs outputs.boxes and "
            "outputs.scores"
        )
    nearest = min(found, key=lambda keys: sum(keys.get(key) != value for key, value in given.items()))
    return _form_of({**nearest, **given}, sampled)


def settings(form: RowsForm, outputs: Sequence[str]) -> dict[str, Setting]:
    keys: dict[str, Setting] = {
        role: reference(outputs[one.output], one.start, one.stop, one.width)
        for role in ROLES
        if (one := getattr(form, role))
    }
    if form.row_count is not None:
        keys["row_count"] = outputs[form.row_count]
    is_needed = {
        "score_function": form.score_function != "none",
        "background": form.background != "none",
        "keypoint_unit": form.keypoints is not None,
    }
    keys |= {key: getattr(form, key) for key in _CHOICES if is_needed.get(key, True)}
    return keys | {"nms": form.iou is not None}


def _single(key: str, value: Setting) -> Setting:
    if isinstance(value, list) and len(value) > 1:
        raise Refused('the task "rows" reads one table; name one output', key=f"outputs.{key}")
    return value[0] if isinstance(value, list) else value


def _form_of(given: Mapping[str, Any], sampled: OutputSamples) -> RowsForm:
    name = parse_reference(given["boxes"], sampled.names, "outputs.boxes")[0]
    if not (main := box_table(sampled, place := sampled.names.index(name))):
        raise Refused(
            f"{quoted(name)} is {shape_text(sampled.outputs[place].shape)}, which is no table of boxes; name an "
            "output with a row for each box",
            key="outputs.boxes",
        )
    tables = Tables(sampled, main)
    roles = {role: _columns(role, given[role], tables) for role in ROLES if role in given}
    keys: dict[str, Any] = {**codings(tables, roles)[0], **given}
    if keys["box_unit"] not in ("pixel", "picture"):
        raise Refused('decoded boxes are in "pixel" or "picture"; write one of those', key="outputs.box_unit")
    _require_scores(keys, roles, tables)
    numbers = _keypoint_numbers(roles, tables) if "keypoints" in roles else 2
    are_faces = "keypoints" in roles and numbers == 2
    choices: dict[str, Any] = roles | {key: keys[key] for key in _CHOICES if key in keys}
    return RowsForm(
        **choices,
        row_count=_counter(given["row_count"], sampled) if "row_count" in given else None,
        keypoint_numbers=numbers,
        objectness_is_logit="objectness" in roles
        and not contents.are_probabilities(tables.values(roles["objectness"])),
        iou=(FACE_OVERLAP if are_faces else NMS_OVERLAP) if keys["nms"] else None,
    )


def _columns(role: str, text: str, tables: Tables) -> Columns:
    key, sampled = f"outputs.{role}", tables.sampled
    name, start, stop = parse_reference(text, sampled.names, key)
    if not (whole := tables.by_output.get(place := sampled.names.index(name))):
        raise Refused(
            f"{quoted(name)} is {shape_text(sampled.outputs[place].shape)}, and there are {tables.row_counts[0]} "
            "boxes; name an output with a row for each box",
            key=key,
        )
    stop = whole.width if stop is None else stop
    if not start < stop <= whole.width:
        raise Refused(
            f"{quoted(name)} has {whole.width} columns; give a range within [0:{whole.width}]", key=key
        )
    if (wanted := _WIDTHS.get(role, stop - start)) != stop - start:
        raise Refused(
            f"{quoted(text)} has {stop - start} columns, and this takes {wanted}; give a range, as in "
            f"{quoted(f'{name}[0:{wanted}]')}",
            key=key,
        )
    return narrowed(whole, start, stop - start)


def _require_scores(keys: Mapping[str, Any], roles: Mapping[str, Columns], tables: Tables) -> None:
    if keys["score_function"] == "none" and not contents.are_probabilities(tables.values(roles["scores"])):
        raise Refused(
            'these columns do not lie between 0 and 1; name others, or set outputs.score_function to "sigmoid" '
            'or "softmax"',
            key="outputs.scores",
        )
    if roles["scores"].count == 1 and (keys["background"] != "none" or keys["score_function"] == "softmax"):
        raise Refused(
            "a softmax or a background takes a column for each class, and this is one column; name them all",
            key="outputs.scores",
        )
    if "labels" in roles and roles["scores"].count > 1:
        raise Refused(
            "outputs.scores has a column for each class, so no class numbers are needed; remove this key, or name "
            "one column there",
            key="outputs.labels",
        )
    if "labels" in roles and not contents.are_whole(tables.values(roles["labels"])):
        raise Refused("this column holds no class numbers; name another", key="outputs.labels")


def _keypoint_numbers(roles: Mapping[str, Columns], tables: Tables) -> int:
    count = roles["keypoints"].count
    if count % 2 and count % 3:
        raise Refused(
            f"these are {count} columns, and each keypoint takes two or three; give another range",
            key="outputs.keypoints",
        )
    shown = contents.keypoint_numbers(tables.values(roles["keypoints"]), tables.values(roles["boxes"]))
    return shown or 2 + count % 2


def _counter(name: str, sampled: OutputSamples) -> int:
    place = sampled.names.index(parse_reference(name, sampled.names, "outputs.row_count")[0])
    if sampled.outputs[place].size != sampled.batch:
        raise Refused(
            f"{quoted(name)} is {shape_text(sampled.outputs[place].shape)}; name an output with one number for "
            "each picture",
            key="outputs.row_count",
        )
    return place
