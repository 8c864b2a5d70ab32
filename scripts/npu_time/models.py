"""How each real model is prepared for a measurement: without calibration, and cut by "auto"."""

import subprocess
from pathlib import Path

import onnx

from pipeline.graph.model_file import read_model
from pipeline.output import paths
from scripts.benchmark import prep_run

_CENTRED = "mean = 127.5\nstd = 127.5"
_ULTRALYTICS = 'color = "rgb"\ndivide_by = 255'
# By the file's stem: the keys of [preprocess], and the height and width of a model that leaves them free.
MODELS: dict[str, tuple[str, tuple[int, int] | None]] = {
    "deeplabv3": (f'color = "rgb"\n{_CENTRED}', None),
    "nanodet_320": ('color = "bgr"\nmean = 116\nstd = 57', None),
    "yolox_nano": ('color = "bgr"', None),
    "yolov5n": (_ULTRALYTICS, None),
    "yolo11n_pose": (_ULTRALYTICS, None),
    **dict.fromkeys(
        ("resnet18", "mobilenetv3_large"),
        (f"{_ULTRALYTICS}\nmean = [0.485, 0.456, 0.406]\nstd = [0.229, 0.224, 0.225]", None),
    ),
    "ultraface_rfb_320": ('color = "rgb"\nmean = 127\nstd = 128', None),
    "yunet_n_320_320": ('color = "bgr"', None),
    "centerface": ('color = "rgb"', (448, 800)),
    "blazeface": (f'color = "rgb"\n{_CENTRED}', None),
    "tbefn_180x320": (_ULTRALYTICS, None),
    "ppocr_det": (f'color = "bgr"\n{_CENTRED}', (640, 640)),
    "ppocr_rec": (f'color = "bgr"\n{_CENTRED}', (48, 320)),
    **dict.fromkeys(
        ("shapes_seg", "shapes_obb", "shapes_e2e", "shapes_nms", "shapes_seg_nms"), (_ULTRALYTICS, None)
    ),
}


def prepared(model: Path, folder: Path, board: str, *, speed: bool) -> onnx.ModelProto:
    preprocess, size = MODELS[model.stem]
    sections = "[input]\nbatch = 1\nheight = {}\nwidth = {}\n".format(*size) if size else ""
    sections += f'[preprocess]\n{preprocess}\n[outputs]\ncut = "auto"\n'
    sections += f'[target]\nboard = "{board}"\nspeed = {str(speed).lower()}\n'
    subprocess.run(prep_run(folder, model.stem, model, sections), check=True, capture_output=True)
    return read_model(folder / model.stem / paths.MODEL)
