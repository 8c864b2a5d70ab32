"""Detectors whose boxes and scores are outputs of their own: SSD's kind, and YuNet."""

import cv2
import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import Session
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Fit, Size
from pipeline.tasks.decoder import find_decoder
from tests.tasks.decoding import decoded, decoder_for

WIDE = Size(32, 64)
SIDES = [64, 32, 64, 32]
AT = 77


def anchors():
    """In pixels, row by row. The one at AT is 50, 14, 58, 22."""
    ys, xs = np.indices((8, 16)).reshape(2, -1) * 4 + 2
    return np.float32([xs - 4, ys - 4, xs + 4, ys + 4]).T[None]


def scores(ground, best):
    table = np.tile(np.float32(ground), (1, 128, 1))
    table[0, AT] = best
    return table


SIGMOIDS = scores([0, 0, 0], [0.1, 0.8, 0.3])
FORMS = {
    "pixels": [anchors(), SIGMOIDS],
    "fractions, scores first": [SIGMOIDS, anchors() / np.float32(SIDES)],
    "y first": [anchors()[..., [1, 0, 3, 2]], SIGMOIDS],
    "transposed": [anchors().transpose(0, 2, 1), SIGMOIDS.transpose(0, 2, 1)],
    "background first": [anchors(), scores([1, 0, 0], [0.1, 0.1, 0.8])],
    "background last": [anchors(), scores([0, 0, 1], [0.1, 0.8, 0.1])],
    "four classes": [scores([0, 0, 0, 0], [0.1, 0.8, 0.3, 0]), anchors()],
    "a label for each": [anchors(), SIGMOIDS.argmax(2), SIGMOIDS.max(2)],
}


@pytest.mark.parametrize("form", FORMS)
def test_one_planted_object_is_found(form):
    found = decoded("detect", FORMS[form], WIDE)
    np.testing.assert_allclose(found.boxes, [[50, 14, 58, 22]], atol=1e-4)
    assert found.classes.tolist() == [1] and found.scores == pytest.approx([0.8])


def test_the_order_is_a_guess_only_where_the_rows_do_not_show_it():
    order = np.random.default_rng(0).permutation(128)
    for outputs, settings in (
        (FORMS["pixels"], {}),
        ([x[:, order] for x in FORMS["pixels"]], {"order": "xy"}),
    ):
        decoder = decoder_for("detect", outputs, WIDE)
        assert decoder.task.settings(decoder.form, []) == settings


def test_yunet_finds_what_opencv_finds(shared):
    path, network, faces = shared / "models/yunet_n_dynamic.onnx", Size(256, 352), 0
    model = onnx.load(path)
    opencv = cv2.FaceDetectorYN.create(str(path), "", (network.width, network.height), 0.6, 0.3)
    session, decoder = Session(model), None
    for photo in sorted((shared / "coco/val/images").iterdir())[:32]:
        picture = np.ascontiguousarray(Fit("letterbox").apply(read_picture(photo), network)[..., ::-1])
        feeds = {session.inputs[0]: picture.transpose(2, 0, 1)[None].astype(np.float32)}
        decoder = decoder or find_decoder("yunet", model, network, [feeds])
        found, wanted = decoder(session(feeds)).above(0.6), opencv.detect(picture)[1]
        wanted = np.empty((0, 15)) if wanted is None else wanted
        corners = np.concatenate([wanted[:, :2], wanted[:, :2] + wanted[:, 2:4]], axis=1)
        np.testing.assert_allclose(found.boxes, corners, atol=0.01)
        np.testing.assert_allclose(found.keypoints[..., :2].reshape(-1, 10), wanted[:, 4:14], atol=0.01)
        np.testing.assert_allclose(found.scores, wanted[:, 14], atol=1e-4)
        faces += len(wanted)
    assert faces >= 5
