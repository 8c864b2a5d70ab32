"""Makes the offline sample: draws `calibration/images` and trains `configs/sample/yolox_shapes.onnx`.

    python -m scripts.make_sample

Needs torch and torchvision, which prep itself does not. Everything is seeded, but another processor or
version of torch rounds differently and ends at other weights.
"""

import argparse
from pathlib import Path

import cv2
import onnx

from scripts.sample.drawing import calibration_scenes
from scripts.sample.network import export
from scripts.sample.training import train

SEED = 0
PICTURES = 16
SIDE = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parent.parent)
    parser.add_argument("--steps", type=int, default=4800)
    arguments = parser.parse_args()

    pictures, models = arguments.root / "calibration" / "images", arguments.root / "configs" / "sample"
    for folder in (pictures, models):
        folder.mkdir(parents=True, exist_ok=True)
    for index, scene in enumerate(calibration_scenes(SEED, PICTURES)):
        path = pictures / f"shapes_{index:02}.png"
        cv2.imwrite(str(path), scene.picture[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 9])
    onnx.save(export(train(SEED, arguments.steps), SIDE), models / "yolox_shapes.onnx")


if __name__ == "__main__":
    main()
