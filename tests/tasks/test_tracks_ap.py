"""Box agreement, which uses no labels, against the share of COCO AP that a damaged YOLOX-Nano keeps."""

import numpy as np
import onnx
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.fit import Fit, Size
from pipeline.images import read_picture
from pipeline.runtime import Session
from pipeline.tasks import Reader, agreement

NETWORK, FIT = Size(416, 416), Fit("letterbox", 114)


def rounded(model, levels):
    """Each filter's weights, rounded to `levels` steps on either side of 0."""
    for weight in model.graph.initializer:
        if levels and len(weight.dims) == 4:
            values = onnx.numpy_helper.to_array(weight)
            step = np.abs(values).max(axis=(1, 2, 3), keepdims=True) / levels + 1e-20
            weight.CopyFrom(onnx.numpy_helper.from_array(np.rint(values / step) * step, weight.name))
    return model


def detect(model, frames):
    run, reader = Session(model, optimise=True), Reader("yolox", NETWORK, score=0.01)
    return [
        reader.read(run({"images": f[None, ..., ::-1].transpose(0, 3, 1, 2).astype("f")})) for f in frames
    ]


def coco_ap(photos, sizes, results):
    labels, found = [], []
    for image, (photo, size, result) in enumerate(zip(photos, sizes, results, strict=True)):
        file = photo.parent.parent / "labels" / f"{photo.stem}.txt"
        for row in np.array(file.read_text().split() if file.exists() else [], float).reshape(-1, 5):
            x, y, w, h = row[1:] * ([size.width, size.height] * 2)
            place = {"bbox": [x - w / 2, y - h / 2, w, h], "area": w * h, "iscrowd": 0}
            labels.append({"id": len(labels) + 1, "image_id": image, "category_id": int(row[0]), **place})
        boxes = FIT.placement(size, NETWORK).boxes_back(result.boxes)
        for box, score, kind in zip(boxes, result.scores, result.classes.tolist(), strict=True):
            bbox = [*box[:2], *(box[2:] - box[:2])]
            found.append({"image_id": image, "category_id": kind, "score": score, "bbox": bbox})
    truth = COCO()
    images, categories = ([{"id": index} for index in range(count)] for count in (len(photos), 80))
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": labels}
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(found), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


@pytest.mark.slow
def test_agreement_tracks_the_share_of_ap_kept(shared):
    photos = sorted((shared / "coco/val/images").iterdir())
    sizes, frames = zip(
        *((Size(*p.shape[:2]), FIT.apply(p, NETWORK)) for p in map(read_picture, photos)), strict=True
    )
    path = shared / "models/yolox_nano.onnx"
    results = {levels: detect(rounded(onnx.load(path), levels), frames) for levels in (0, 127, 40, 24, 15)}
    aps = {levels: coco_ap(photos, sizes, found) for levels, found in results.items()}
    assert aps[0] > 0.33
    usual = {levels: [result.above(0.05) for result in found] for levels, found in results.items()}
    for levels, ap in aps.items():
        kept, agrees = ap / aps[0], agreement("yolox", usual[0], usual[levels])
        print(f"{levels} levels: AP {100 * ap:.1f}, kept {kept:.1%}, agreement {agrees:.1%}")
        assert agrees == pytest.approx(kept, abs=0.05 if kept > 0.5 else 0.1)
