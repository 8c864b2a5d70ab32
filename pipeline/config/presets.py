"""How each family of networks is usually trained."""

from dataclasses import dataclass, replace

from pipeline.output.manifest import TaskName

Value = str | int | float | list[float]

_IMAGENET: dict[str, Value] = {"divide_by": 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_ULTRALYTICS: dict[str, Value] = {"color": "rgb", "divide_by": 255, "fit": "letterbox-center", "pad": 114}


@dataclass(frozen=True)
class Preset:
    source: str  # whose habits these are
    task: TaskName | None
    side: int  # for a model whose size is free
    preprocess: dict[str, Value]


PRESETS = {
    "yolox": Preset("YOLOX", "yolox", 416, {"color": "bgr", "divide_by": 1, "fit": "letterbox", "pad": 114}),
    "yolov5": Preset("YOLOv5", "yolov5", 640, _ULTRALYTICS),
    "yolov8": Preset("YOLOv8", "yolov8", 640, _ULTRALYTICS),
    "classify": Preset(
        "many classifiers", "classify", 224, {"color": "rgb", "divide_by": 255, "fit": "stretch"}
    ),
    "segment": Preset(
        "torchvision's segmenters", "segment", 512, {"color": "rgb", **_IMAGENET, "fit": "stretch"}
    ),
    "imagenet": Preset(
        "torchvision's ImageNet classifiers",
        "classify",
        224,
        {"color": "rgb", **_IMAGENET, "fit": "crop", "crop_fraction": 0.875},
    ),
}
UNKNOWN = Preset("many networks", None, 320, {"color": "rgb", "divide_by": 255, "fit": "stretch"})


def with_arithmetic(preset: Preset, source: str, **arithmetic: Value) -> Preset:
    """The preset with other values for `divide_by`, `mean` and `std`."""
    rest = {key: value for key, value in preset.preprocess.items() if key not in _IMAGENET}
    return replace(preset, source=source, preprocess={"color": rest["color"], **arithmetic, **rest})
