"""Box agreement, which uses no labels, against the share of COCO AP that a damaged YOLOX-Nano keeps."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import Session
from pipeline.labels.dataset import Wanted
from pipeline.labels.pixels import annotations
from pipeline.labels.read import read_truth
from pipeline.labels.scores import coco_ap, detections
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.tasks.decoder import find_decoder
from pipeline.tasks.matching import agreement

NETWORK = Size(416, 416)
TRAINED = Preprocessing(NETWORK, "bgr", 1, (0,), (1,), Fit("letterbox", 114), "host", NETWORK, "rgb", "nchw")


def rounded(model, levels):
    """Each filter's weights, rounded to `levels` steps on either side of 0."""
    for weight in model.graph.initializer:
        if levels and len(weight.dims) == 4:
            values = onnx.numpy_helper.to_array(weight)
            step = np.abs(values).max(axis=(1, 2, 3), keepdims=True) / levels + 1e-20
            weight.CopyFrom(onnx.numpy_helper.from_array(np.rint(values / step) * step, weight.name))
    return model


def detect(model, frames):
    run, first = Session(model, optimise=True), {"images": TRAINED.to_input(frames[0])}
    decoder = replace(find_decoder("yolox", model, NETWORK, [first]), least_score=0.01)
    return [decoder(run({"images": TRAINED.to_input(frame)})) for frame in frames]


def ap_of(results, pictures, sizes):
    truth, found = [], []
    for result, picture, size in zip(results, pictures, sizes, strict=True):
        truth.append(annotations(picture, size, in_fractions=True, masks=False))
        found.append(detections(TRAINED.way_back(size).clipped(result.boxes), result.scores, result.classes))
    return 100 * coco_ap(truth, found, "boxes").value


@pytest.mark.slow
def test_agreement_tracks_the_share_of_ap_kept(shared):
    pictures = read_truth(shared / "coco/val", None, Wanted("boxes", 80)).data.pictures
    photos = [read_picture(picture.path) for picture in pictures]
    frames, sizes = list(map(TRAINED.to_frame, photos)), [Size(*photo.shape[:2]) for photo in photos]
    path = shared / "models/yolox_nano.onnx"
    results = {levels: detect(rounded(onnx.load(path), levels), frames) for levels in (0, 127, 40, 24, 15)}
    aps = {levels: ap_of(found, pictures, sizes) for levels, found in results.items()}
    assert aps[0] > 33
    usual = {levels: [result.above(0.05) for result in found] for levels, found in results.items()}
    for levels, ap in aps.items():
        kept, agrees = ap / aps[0], agreement(usual[0], usual[levels])
        print(f"{levels} levels: AP {ap:.1f}, kept {kept:.1%}, agreement {agrees:.1%}")
        assert agrees == pytest.approx(kept, abs=0.05 if kept > 0.5 else 0.1)
