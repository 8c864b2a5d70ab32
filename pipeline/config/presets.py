"""The presets of `prep init`: each task's own, and further ones for families that share a task."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.portable.fit import Size
from pipeline.tasks import TASKS
from pipeline.tasks.stated import Stated
from pipeline.tasks.task import IMAGENET, Preset, Setting
from pipeline.tasks.yolo import ultralytics

_CROPPED: dict[str, Setting] = {"color": "rgb", **IMAGENET, "fit": "crop", "crop_fraction": 0.875}
_CENTRE: dict[str, Setting] = {"color": "rgb", "divide_by": 255, "fit": "crop"}

# By name: the task, and the preset.
PRESETS: dict[str, tuple[str | None, Preset]] = {
    **{name: (name, task.preset) for name, task in TASKS.items()},
    "imagenet": ("classify", Preset("torchvision's ImageNet classifiers", Size(224, 224), _CROPPED)),
    "yolo-cls": ("classify", Preset("Ultralytics' classifiers", Size(224, 224), _CENTRE, is_standard=True)),
}
UNKNOWN = None, Preset("many networks", Size(320, 320), {"color": "rgb", "divide_by": 255, "fit": "stretch"})

# A reader of whole lines is at least this many times as wide as high, and pads them. Others stretch one word.
_LINE_PROPORTIONS = 5
_SHORT_TEXT = Preset(
    "LPRNet and other readers of plates or words",
    Size(24, 94),
    {"color": "bgr", "mean": 127.5, "std": 128, "fit": "stretch"},
)
_FACE_CHANNELS = 1 + 2 + 2 + 5 * 2  # one class, a size, an offset and five landmarks
_CENTERFACE = Preset(
    "CenterFace", Size(512, 512), {"color": "rgb", "divide_by": 1, "fit": "letterbox", "pad": 114}
)


def _stretching(source: str, size: Size) -> Preset:
    return Preset(source, size, {"color": "rgb", "divide_by": 255, "fit": "stretch"}, is_standard=True)


# By task, where Ultralytics' habits are not those of the task's own preset.
_BY_ULTRALYTICS = {
    "classify": PRESETS["yolo-cls"][1],
    "segment": ultralytics("Ultralytics' semantic segmenters"),
    "image": _stretching("Ultralytics' depth models", Size(640, 640)),
}


def with_arithmetic(preset: Preset, source: str, **arithmetic: Setting) -> Preset:
    """The preset with other values for `divide_by`, `mean` and `std`."""
    rest = {key: value for key, value in preset.preprocess.items() if key not in IMAGENET}
    return replace(preset, source=source, preprocess={"color": rest["color"], **arithmetic, **rest})


def preset_for(task: str, stated: Stated) -> Preset:
    """Returns the task's preset, or the one that Ultralytics uses for a file that states this task."""
    if task != stated.task:
        return PRESETS[task][1]
    if stated.head == "RTDETRDecoder":
        return _stretching("Ultralytics' RT-DETR", Size(640, 640))
    if task == "classify" and stated.size and stated.size.height != stated.size.width:
        return _stretching("Ultralytics' classifiers at a size that is not square", stated.size)
    return _BY_ULTRALYTICS.get(task, PRESETS[task][1])


def named_preset(
    name: str | None, stated: Stated, size: Size, outputs: Sequence[tuple[int, ...]]
) -> tuple[str | None, Preset]:
    """Returns the task and the preset of this name, as the file's metadata and the network's shapes refine it."""
    task, preset = PRESETS.get(name or "", UNKNOWN)
    if task and stated.is_whole and task == stated.task and name != "imagenet":
        return task, preset_for(task, stated)
    if task == "text" and stated.task != task and size.width < _LINE_PROPORTIONS * size.height:
        return task, _SHORT_TEXT
    maps = [shape for shape in outputs if len(shape) == 4]
    if task == "centernet" and any(sum(shape[axis] for shape in maps) == _FACE_CHANNELS for axis in (1, 3)):
        return task, _CENTERFACE
    return task, preset
