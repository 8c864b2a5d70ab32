"""From `prep init` to the results that each model's own maker finds."""

import json
from itertools import permutations

import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def prepared(prep, shared, tmp_path):
    """The config is that of `prep init`, less the tuning, or less the simulation."""

    def run(name, pictures, *flags, simulate=True):
        config, listing = tmp_path / "net.toml", tmp_path / "list.txt"
        listing.write_text("\n".join(map(str, pictures)))
        assert not prep(
            "init", shared / f"models/{name}.onnx", "--images", listing, "-o", config, *flags
        ).status
        before, target, rest = config.read_text().partition("\n[target]")
        config.write_text(f"{before}{target}{rest}\ntune = false\n" if simulate else before)
        result = prep("run", config, "--out", tmp_path / "out")
        assert result.status == 0, result.err
        return tmp_path / "out"

    return run


def matches(wanted, got):
    points = np.reshape(wanted.get("box") or wanted["corners"], (-1, 2))
    sides = np.ptp(points, axis=0) if "box" in wanted else np.linalg.norm(np.diff(points, axis=0), axis=1)
    reach = max(1, 0.02 * sides.max())
    places = [np.reshape(got["box"], (2, 2))] if "box" in wanted else permutations(got["corners"])
    pairs = zip(wanted.get("keypoints", []), got.get("keypoints", []), strict=True)
    return (
        got["class"] == wanted.get("class", 0)
        and abs(got["score"] - wanted["score"]) <= 0.05
        and any(np.abs(points - np.array(place)).max() <= reach for place in places)
        and all(
            np.abs(np.subtract(a[:2], b[:2])).max() <= reach for a, b in pairs if min(a[2:], default=1) >= 0.5
        )
        and got.get("mask_area", 0) == pytest.approx(wanted.get("mask_area", 0), rel=0.1)
    )


def assert_as_expected(json_of, out, expected, folder):
    settings, files = expected["settings"], [folder / name for name in expected["pictures"]]
    result = json_of("try", out, *files, "--score", settings["conf"], "--iou", settings["iou"])
    right, claimed = [], 0
    for objects, entry in zip(expected["pictures"].values(), result["pictures"], strict=True):
        right += [any(matches(one, got) for got in entry["float"]) for one in objects if one["score"] > 0.3]
        claimed += sum(got["score"] > 0.3 for got in entry["float"])
    print(f"{settings['model']}: {sum(right)} of {len(right)} match, and {claimed} are found")
    assert sum(right) >= 0.95 * max(len(right), claimed)


def expected_of(shared, name):
    return json.loads((shared / f"expected/{name}.json").read_text())


@pytest.mark.parametrize("name", ["shapes_e2e", "shapes_nms", "shapes_obb", "shapes_seg", "shapes_seg_nms"])
def test_ultralytics_exports(json_of, prepared, shared, name):
    has_masks = name == "shapes_seg"
    out = prepared(name, sorted((shared / "shapes/images/train").iterdir())[:4], simulate=has_masks)
    assert_as_expected(json_of, out, expected_of(shared, name), shared / "shapes/images/val")
    if has_masks:
        result = json_of("eval", out, shared / "shapes/data.yaml")
        assert result["metric"] == "mask AP" and min(result["float"], result["quantized"]) > 0.6


def test_centerface(json_of, prepared, shared):
    pictures = sorted((shared / "coco/train/images").iterdir())
    out = prepared("centerface", pictures, "--height", 448, "--width", 800, simulate=False)
    assert_as_expected(json_of, out, expected_of(shared, "centerface"), shared / "coco/val/images")


def test_pose_and_its_ap_on_ultralytics_own_results(json_of, prepared, shared, tmp_path):
    expected, folder = expected_of(shared, "yolo11n_pose"), shared / "coco/val/images"
    out = prepared("yolo11n_pose", sorted((shared / "coco/train/images").iterdir())[:4], simulate=False)
    assert_as_expected(json_of, out, expected, folder)

    def ap(order):
        labels = [
            {"image_id": name, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            | {"keypoints": [value for x, y, _ in one["keypoints"][::order] for value in (x, y, 2)]}
            for name, objects in expected["pictures"].items()
            for one in objects
            for x1, y1, x2, y2 in [one["box"]]
        ]
        images = [{"id": name, "file_name": name} for name in expected["pictures"]]
        document = {"images": images, "annotations": labels, "categories": [{"id": 1, "name": "person"}]}
        (tmp_path / "set.json").write_text(json.dumps(document))
        result = json_of("eval", out, tmp_path / "set.json", "--images", folder, "--iou", 0.7)
        assert result["metric"] == "keypoint AP"
        return result["float"]

    assert ap(1) > 0.95 and ap(-1) < 0.1


def test_yolox_nano_has_its_known_ap(json_of, prepared, shared):
    out = prepared("yolox_nano", sorted((shared / "coco/train/images").iterdir())[:4], simulate=False)
    result = json_of("eval", out, shared / "coco/val")
    assert (result["score"], result["iou"]) == (0.01, 0.65)
    assert result["float"] == pytest.approx(0.338, abs=0.003)
