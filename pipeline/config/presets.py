"""The presets of `prep init`: each task's own, and further ones for families that share a task."""

from dataclasses import replace

from pipeline.pictures.fit import Size
from pipeline.tasks import TASKS
from pipeline.tasks.stated import Stated
from pipeline.tasks.task import IMAGENET, Preset, Setting

_CROPPED: dict[str, Setting] = {"color": "rgb", **IMAGENET, "fit": "crop", "crop_fraction": 0.875}
_CENTRE: dict[str, Setting] = {"color": "rgb", "divide_by": 255, "fit": "crop"}

# By name: the task, and the preset.
PRESETS: dict[str, tuple[str | None, Preset]] = {
    **{name: (name, task.preset) for name, task in TASKS.items()},
    "imagenet": ("classify", Preset("torchvision's ImageNet classifiers", Size(224, 224), _CROPPED)),
    "yolo-cls": ("classify", Preset("Ultralytics' classifiers", Size(224, 224), _CENTRE, is_standard=True)),
}
UNKNOWN = None, Preset("many networks", Size(320, 320), {"color": "rgb", "divide_by": 255, "fit": "stretch"})


def with_arithmetic(preset: Preset, source: str, **arithmetic: Setting) -> Preset:
    """The preset with other values for `divide_by`, `mean` and `std`."""
    rest = {key: value for key, value in preset.preprocess.items() if key not in IMAGENET}
    return replace(preset, source=source, preprocess={"color": rest["color"], **arithmetic, **rest})


def preset_for(task: str, stated: Stated) -> Preset:
    """Returns the task's preset, or that of Ultralytics' classifiers for a file that states this task."""
    return PRESETS["yolo-cls" if task == stated.task == "classify" else task][1]
