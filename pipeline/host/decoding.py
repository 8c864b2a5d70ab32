"""What the board's decoders are told: the task's settings, and the programs that give them their parts."""

from dataclasses import replace
from typing import Any

from pipeline.codegen.rows import ByRow, by_row
from pipeline.codegen.values import Program
from pipeline.errors import printable, quoted
from pipeline.tasks import boxes, detector, text_regions
from pipeline.tasks.boxes import LEAST_EXPORTED_ROWS
from pipeline.tasks.decoder import Decoder
from pipeline.tasks.drawing import class_colour
from pipeline.tasks.task import CONFIDENT

# A detector's parts in the order of a candidate's columns. Callers of run_task have room for only the first three.
_COLUMNS = ("corners", "scores", "classes", "angles", "keypoints", "mask_weights")
_COLOURS = 100  # classes that are drawn as prep draws them; then the colours repeat


def task_and_rows(tail: Program, parts: Program) -> tuple[Program, ByRow]:
    """The programs of `task` and `rows`. Only a task with candidates has rows."""
    given = parts.outputs
    if _COLUMNS[0] not in given:
        return parts, ByRow(Program((), {}, {}), ())
    rows = by_row(
        tail.then(parts),
        bound="score_bound" if "score_bound" in given else "scores",
        parts=[name for name in _COLUMNS if name in given],
        whole=["prototypes"] if "prototypes" in given else [],
    )
    return replace(parts, outputs={name: given[name] for name in _COLUMNS[:3]}), rows


def decoding_facts(decoder: Decoder | None, parts: Program) -> dict[str, Any]:
    """For the templates of `model`."""
    shapes = {name: part.shape for name, part in parts.outputs.items()}
    first = shapes.get(_COLUMNS[0]) or next(iter(shapes.values()), (0, 0))
    channels, *cells = (1, 1, *first)[-3:]
    iou, names = (decoder.nms_iou, decoder.names) if decoder else (None, ())
    return {
        "decode": decoder.task.host_decoder if decoder else "nothing",
        "channels": channels,
        "cells": cells,
        "least_score": decoder.task.least_shown if decoder else CONFIDENT,
        "iou": boxes.NMS_OVERLAP if iou is None else iou,
        "skips_nms": iou is None,
        "exported_rows": cells[0] if iou is None and cells[0] >= LEAST_EXPORTED_ROWS else 0,
        "confident": CONFIDENT,
        "has_angles": "angles" in shapes,
        "keypoint_count": shapes.get("keypoints", (0, 0))[1],
        "prototypes": shapes.get("prototypes", (0, 0, 0)),
        "names": [printable(name) for name in names],
        "printed_names": [quoted(name)[1:-1] for name in names],
        "colours": [class_colour(index)[::-1] for index in range(_COLOURS)],
        "visible": detector.VISIBLE,
        "boxes": boxes,
        "regions": text_regions,
    }
