"""What a model file says of itself. Ultralytics and PP-OCR write such metadata into their exports."""

import ast
from dataclasses import dataclass
from typing import Annotated, Any

import onnx
from pydantic import Field, PositiveInt, TypeAdapter

from pipeline.portable.fit import Size

_ULTRALYTICS_TASKS = {
    "detect": "yolov8",
    "segment": "yolo-seg",
    "pose": "yolo-pose",
    "obb": "yolo-obb",
    "classify": "classify",
    "semantic": "segment",
    "depth": "image",
}
_Name = str | int | float  # YAML turns a class that is called 7 into a number
_Names = list[_Name] | dict[Annotated[int, Field(ge=0, lt=1_000_000)], _Name]


@dataclass(frozen=True)
class Stated:
    task: str | None = None  # by prep's name for it
    size: Size | None = None  # at which it was exported
    names: tuple[str, ...] = ()  # of its classes or characters
    keypoints: tuple[int, int] | None = None  # how many there are, and the numbers that each has
    end_to_end: bool = False  # its head needs no NMS
    is_whole: bool = False  # It has Ultralytics' entries together, and not one key that others might use too.
    head: str | None = None  # Ultralytics' name for the network's last module, such as "RTDETRDecoder"


def stated_in(model: onnx.ModelProto) -> Stated:
    """An entry that is not of the usual form states nothing."""
    entries = {entry.key: entry.value for entry in model.metadata_props}
    if characters := entries.get("character"):
        return Stated("text", names=tuple(characters.replace("\r\n", "\n").removesuffix("\n").split("\n")))

    def value(key: str, form: Any) -> Any:
        try:
            return (
                TypeAdapter(form).validate_python(ast.literal_eval(entries[key])) if key in entries else None
            )
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return None

    names, sides = value("names", _Names) or (), value("imgsz", tuple[PositiveInt, PositiveInt])
    if isinstance(names, dict):
        names = [names.get(index, index) for index in range(max(names) + 1)]
    return Stated(
        _ULTRALYTICS_TASKS.get(entries.get("task", "")),
        Size(*sides) if sides else None,
        tuple(map(str, names)),
        value("kpt_shape", tuple[PositiveInt, Annotated[int, Field(ge=2, le=3)]]),
        bool(value("end2end", bool)),
        bool(names and sides and "task" in entries),
        entries.get("head") or None,
    )
