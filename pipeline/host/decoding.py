"""What the board's decoders are told: the task's settings, and the programs that give them their parts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.codegen import translate
from pipeline.codegen.as_c import c_bytes
from pipeline.codegen.rows import ByRow, by_row
from pipeline.codegen.values import Program, Unwritable, inputs_of
from pipeline.errors import printable
from pipeline.graph.model_file import read_model
from pipeline.graph.ports import static
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.portable import boxes, regions
from pipeline.portable.boxes import LEAST_EXPORTED_ROWS
from pipeline.portable.decode import CONFIDENT
from pipeline.tasks.decoder import Decoder, open_decoder

# A detector's parts in the order of a candidate's columns.
_COLUMNS = ("corners", "scores", "classes", "angles", "keypoints", "mask_weights")


@dataclass(frozen=True)
class Programs:
    outputs: dict[str, tuple[int, ...]]  # the shapes of the NPU's
    decoder: Decoder | None
    tail: Program
    no_tail: str | None  # why `tail` only passes the outputs on, though the folder has a tail
    parts: Program  # from the tail's results
    task: Program
    rows: ByRow


def programs_of(folder: Path, manifest: Manifest) -> Programs | None:
    """Returns None if an output has no fixed shape."""
    known = {port.name: static(port.shape) for port in manifest.outputs}
    outputs = {name: shape for name, shape in known.items() if shape is not None}
    if len(outputs) < len(known):
        return None
    decoder, cut = open_decoder(folder, manifest), folder / paths.TAIL
    # A decoder's tail ends before any NMS, which the board does itself.
    cut_off = decoder.tail if decoder else read_model(cut) if cut.is_file() else None
    inputs = inputs_of(outputs.values())
    tail, no_tail = Program(inputs, dict(zip(outputs, inputs, strict=True)), {}), None
    try:
        tail = translate(cut_off, outputs) if cut_off else tail
    except Unwritable as reason:
        decoder = None
        no_tail = (
            f"the host code stops at the NPU's dequantized outputs, as tail.onnx cannot be written: "
            f"{reason}; run tail.onnx on them with onnxruntime, or write that part yourself"
        )
    parts = decoder.program(x.shape for x in tail.outputs.values()) if decoder else Program((), {}, {})
    return Programs(outputs, decoder, tail, no_tail, parts, *task_and_rows(tail, parts))


def task_and_rows(tail: Program, parts: Program) -> tuple[Program, ByRow]:
    """Returns the programs of `task` and `rows`. A task with candidates has only rows, and any other has none."""
    given = parts.outputs
    if _COLUMNS[0] not in given:
        return parts, ByRow(Program((), {}, {}))
    rows = by_row(
        tail.then(parts),
        bound="score_bound" if "score_bound" in given else "scores",
        parts=[name for name in _COLUMNS if name in given],
        whole=["prototypes"] if "prototypes" in given else [],
    )
    return Program((), {}, {}), rows


def decoding_facts(decoder: Decoder | None, tail: Program, parts: Program) -> dict[str, Any]:
    """Returns the decoder's facts for the templates of `model`."""
    shapes = {name: part.shape for name, part in parts.outputs.items()}
    first = shapes.get(_COLUMNS[0]) or next(iter(shapes.values()), (0, 0))
    channels, *cells = (1, 1, *first)[-3:]
    iou, names = (decoder.nms_iou, decoder.names) if decoder else (None, ())
    return {
        "decode": decoder.task.host_decoder if decoder else "tensors",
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
        "longest_name": max((len(c_bytes(name)) for name in names), default=0),
        "boxes": boxes,
        "regions": regions,
        "parts": list(shapes or tail.outputs),
        "columns": {name: shapes[name][1:] for name in _COLUMNS if name in shapes},
    }
