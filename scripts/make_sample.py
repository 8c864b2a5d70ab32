"""Makes the offline sample: draws `calibration/images` and trains `configs/sample/yolox_shapes.onnx`.

    python -m scripts.make_sample

Training needs torch and torchvision, which prep itself does not; `--pictures-only` leaves it out.
Everything is seeded, but another processor or version of torch rounds differently and ends at other weights.
"""

import argparse
from pathlib import Path

import cv2
import onnx

from scripts.sample.drawing import calibration_scenes

SEED = 0
PICTURES = 48
SIDE = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parent.parent)
    parser.add_argument("--steps", type=int, default=4800)
    parser.add_argument("--pictures-only", action="store_true", help="draw the pictures, and train nothing")
    arguments = parser.parse_args()

    pictures, models = arguments.root / "calibration" / "images", arguments.root / "configs" / "sample"
    for folder in (pictures, models):
        folder.mkdir(parents=True, exist_ok=True)
    for index, scene in enumerate(calibration_scenes(SEED, PICTURES)):
        path = pictures / f"shapes_{index:02}.png"
        cv2.imwrite(str(path), scene.picture[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 9])
    if arguments.pictures_only:
        return
    from scripts.sample.network import export
    from scripts.sample.training import train

    onnx.save(export(train(SEED, arguments.steps), SIDE), models / "yolox_shapes.onnx")


if __name__ == "__main__":
    main()
