"""The real models whose 8-bit scores are measured, each with its config."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.graph.runtime import Tensors
from scripts.accuracy import cells

PICTURES = 64
_GREY = 'fit = "letterbox"\npad = 114'
_ULTRALYTICS = f'[preprocess]\ncolor = "rgb"\ndivide_by = 255\n{_GREY}'


@dataclass(frozen=True)
class Case:
    sections: str
    task: str
    scores: Callable[[Tensors], np.ndarray]
    cut: bool = True
    has_keypoints: bool = False

    def config(self, images: Path, *, with_task: bool) -> str:
        lines = [
            self.sections,
            "[outputs]",
            f'task = "{self.task}"' if with_task else "",
            'cut = "auto"' if self.cut else "",
            f"[calibration]\nimages = {json.dumps(str(images.resolve()))}\ncount = {PICTURES}",
            '[target]\nboard = "vim3"\ntune = true',
        ]
        return "\n".join(lines) + "\n"


# By the file's stem.
CASES = {
    "yolox_nano": Case(f'[preprocess]\ncolor = "bgr"\n{_GREY}', "yolox", cells.with_objectness),
    "yolov5n": Case(_ULTRALYTICS, "yolov5", cells.with_objectness),
    "centerface": Case(
        '[input]\nbatch = 1\nheight = 448\nwidth = 800\n[preprocess]\ncolor = "rgb"\nfit = "letterbox"',
        "centernet",
        cells.heat,
        cut=False,
    ),
    "yolo11n_pose": Case(_ULTRALYTICS, "yolo-pose", cells.person, has_keypoints=True),
}
