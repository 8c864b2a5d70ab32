"""Lists the ways in which raw heads are usually coded, for each assignment of roles to a model's outputs."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from pipeline.portable.fit import Size
from pipeline.tasks.dense import anchors
from pipeline.tasks.dense.form import Grid
from pipeline.tasks.dense.keys import ROLES, form_of
from pipeline.tasks.dense.roles import BINS, Roles, roles_in
from pipeline.tasks.references import reference
from pipeline.tasks.task import IMAGENET, OutputSamples, Preset, Reading, Setting
from pipeline.tasks.yolo import ultralytics

_MOST_ASSIGNMENTS = 8
_MOST_UNITS = 16  # If a box's numbers are usually larger, they are pixels.


def _preset(source: str, side: int, **preprocess: Setting) -> Preset:
    return Preset(source, Size(side, side), preprocess)


NANODET = _preset(
    "NanoDet", 320, color="bgr", mean=[103.53, 116.28, 123.675], std=[57.375, 57.12, 58.395], fit="stretch"
)
_YOLO = _preset("YOLOs", 640, **ultralytics("").preprocess)
_YOLOX = _preset("YOLOX", 416, color="bgr", divide_by=1, fit="letterbox", pad=114)
_SCRFD = _preset("SCRFD", 640, color="rgb", mean=127.5, std=128, fit="letterbox", pad=0)
_RETINAFACE = _preset("RetinaFace", 640, color="bgr", mean=[104, 117, 123], fit="letterbox", pad=0)
_MEDIAPIPE = _preset(
    "MediaPipe's detectors", 128, color="rgb", mean=127.5, std=127.5, fit="letterbox-center", pad=0
)
_SSD = _preset("MobileNet SSDs", 300, color="rgb", mean=127.5, std=127.5, fit="stretch")
_FASTEST = _preset("FastestDet", 352, color="bgr", divide_by=255, fit="stretch")
_FCOS = _preset("FCOS", 640, color="rgb", **IMAGENET, fit="letterbox", pad=114)


def _coding(name: str, unit: str, offset: float, **more: Setting) -> dict[str, Setting]:
    return {"box_coding": name, "box_unit": unit, "cell_offset": offset, **more}


_FASTESTDET = Reading(_coding("tanh-sigmoid", "picture", 0), _FASTEST)
_WITH_ANCHORS = [
    Reading(_coding("sigmoid-square", "anchor", 0), _YOLO),
    Reading(_coding("sigmoid-exp", "anchor", 0), _YOLO),
    Reading(_coding("exp", "anchor", 0.5, variances=[0.1, 0.2]), _RETINAFACE),
    Reading(_coding("exp", "anchor", 0.5, variances=[0.1, 0.2], order="yx"), _SSD),
]
_WITHOUT_ANCHORS = [
    Reading(_coding("distances", "stride", 0.5), _YOLO),
    Reading(_coding("distances", "stride", 0), _SCRFD),
    Reading(_coding("exp", "stride", 0), _YOLOX),
    Reading(_coding("linear", "pixel", 0.5), _MEDIAPIPE),
    Reading(_coding("linear", "pixel", 0.5, order="yx"), _MEDIAPIPE),
    _FASTESTDET,
    Reading(_coding("distances", "pixel", 0.5), _FCOS),
    Reading(_coding("distances", "pixel", 0), NANODET),
    Reading(_coding("exp", "stride", 0.5), _YOLOX),
]


def readings(sampled: OutputSamples) -> Iterator[Sequence[Reading]]:
    for roles in islice(roles_in(sampled), _MOST_ASSIGNMENTS):
        keys = _keys_of(roles, sampled.names)
        has_anchors = any(grid.anchors_per_cell > 1 for grid in roles.grids)
        # Rows, unlike maps, do not show whether a cell's anchors or an anchor's cells come together.
        are_rows = (
            has_anchors
            and roles.layout == "by-cell"
            and sampled.outputs[roles.boxes.parts[0].output].squeeze().ndim <= 2
        )
        for layout in (roles.layout, "by-anchor")[: 1 + are_rows]:
            laid_out = keys | {"anchor_layout": layout}
            yield [
                _completed(laid_out, coding, roles.grids, sampled) for coding in _codings(roles, has_anchors)
            ]


def _keys_of(roles: Roles, names: Sequence[str]) -> dict[str, Any]:
    function, background, _ = roles.scores.as_scores
    if (
        roles.objectness and roles.objectness.as_scores[2] and background != "none"
    ):  # One class is just the likeliest.
        function, background = "none" if function == "none" else "sigmoid", "none"
    blocks = {role: block for role in ROLES if (block := getattr(roles, role))}
    return {
        "strides": [grid.stride for grid in roles.grids],
        "anchors_per_cell": [grid.anchors_per_cell for grid in roles.grids],
        **{
            role: [reference(names[one.output], one.start, one.stop, one.width) for one in block.parts]
            for role, block in blocks.items()
        },
        "score_function": function,
        "background": background,
    }


def _codings(roles: Roles, has_anchors: bool) -> list[Reading]:
    if roles.layout == "by-part":
        return [Reading(coding.keys, _FASTEST) for coding in _WITH_ANCHORS[:2]]
    if roles.boxes.count in BINS:
        return [
            Reading(_coding("bins", "stride", offset), NANODET if roles.boxes.count == 32 else _YOLO)
            for offset in (0.5, 0)
        ]
    if np.median(abs(roles.boxes.values)) > _MOST_UNITS:
        return [coding for coding in _WITHOUT_ANCHORS if coding.keys["box_unit"] == "pixel"]
    # FastestDet's sizes are nearly YOLOX's in another unit, which moved pictures cannot show. Its order of roles can.
    if roles.objectness and roles.objectness.parts[0].stop == roles.boxes.parts[0].start:
        return [_FASTESTDET]
    if not has_anchors:
        return _WITHOUT_ANCHORS
    if anchors.as_published(roles.grids) in anchors.MEDIAPIPE:
        return _WITHOUT_ANCHORS[3:5]
    if roles.objectness:
        return _WITH_ANCHORS
    exp = (
        _WITH_ANCHORS[2:] if roles.keypoints else [Reading(coding.keys, _SSD) for coding in _WITH_ANCHORS[2:]]
    )
    return [*exp, *_WITHOUT_ANCHORS[1::-1], *_WITHOUT_ANCHORS[3:5]]


def _completed(
    keys: dict[str, Any], coding: Reading, grids: tuple[Grid, ...], sampled: OutputSamples
) -> Reading:
    """Adds the coding, and the published table of anchors that fits the outputs best."""
    keys = keys | dict(coding.keys)
    if keys["box_unit"] != "anchor":
        return Reading(keys, coding.preset)
    tables = [
        table.anchors
        for table in anchors.tables(sampled.network)
        if table.grids == anchors.as_published(grids)
    ]
    options = [keys | {"anchors": list(map(list, table))} for table in tables or [anchors.placeholder(grids)]]
    if len(options) > 1:
        options.sort(key=lambda option: anchors.disagreement(form_of(option, sampled), sampled))
    return Reading(options[0], coding.preset)
