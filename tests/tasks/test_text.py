import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import Session
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Fit, PixelMap, Size
from pipeline.portable.rotated import polygon_overlap
from pipeline.tasks import TASKS
from pipeline.tasks.decoder import decoder_for, find_decoder
from pipeline.tasks.recognise import usual_task
from pipeline.tasks.stated import Stated
from tests.support import random
from tests.tasks.decoding import decoded, named, sampled

LINE = Size(16, 64)


def read(output, names):
    found = decoder_for("text", replace(sampled([output], LINE), stated=Stated(names=tuple(names))))
    return found(named([output]))


def steps(*classes):
    return np.eye(4, dtype=np.float32)[None, list(classes)]


@pytest.mark.parametrize("names", ["ab", "ab ", "_ab "])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (0, 2, 1)])
def test_repeats_join_unless_a_blank_parts_them(names, axes):
    assert str(read(steps(0, 3, 1, 1, 0, 1, 2, 0, 0, 3, 3, 2, 0, 3, 0, 0).transpose(axes), names)) == "aab b"


def test_the_blank_may_be_last_and_the_scores_logits():
    text = read(steps(3, 0, 3, 3, 2, 3, 3, 3) * 4 - 2, "abc")
    assert str(text) == "ac" and text.score == pytest.approx(np.e**4 / (np.e**4 + 3))


@pytest.mark.parametrize("blank", [0, 11])
@pytest.mark.parametrize("shape", ["tc", "ct", "1tc", "t1c", "1ct", "1c1t"])
def test_the_axes_are_found_without_names(shape, blank):
    classes = [blank, 5, 5, blank, 5, blank, blank, 7, *[blank] * 8]
    logits = 9 * np.eye(12, dtype=np.float32)[classes] + random(16, 12)
    table = logits if shape.index("t") < shape.index("c") else logits.T
    output = table.reshape([{"t": 16, "c": 12, "1": 1}[letter] for letter in shape])
    assert usual_task(sampled([output], LINE)) == "text"
    assert str(read(output, "")) == "<5><5><7>"


def test_agreement_is_the_share_of_characters():
    one, other = (read(steps(1, 0, 2, 0, 1, 0, last, 0), "ab") for last in (2, 1))
    assert TASKS["text"].agreement([one], [other]) == 0.75


def test_a_core_grows_into_its_line_and_a_speck_is_none():
    scores = np.zeros((1, 1, 32, 64), np.float32)
    scores[..., 10:16, 12:42] = scores[..., 28, 60] = 1
    found = decoded("text-regions", [scores], Size(32, 64))
    np.testing.assert_allclose(found.corners, [[[8, 6], [46, 6], [46, 20], [8, 20]]], atol=1e-4)


def feeds_for(picture):
    return {"x": (picture[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32) - 127.5) / 127.5}


def test_lines_are_read_as_their_makers_code_reads_them(shared):
    model, network = onnx.load(shared / "models/ppocr_rec.onnx"), Size(48, 320)
    expected = json.loads((shared / "expected/ppocr_rec.json").read_text("utf-8"))["pictures"]
    feeds = {
        name: feeds_for(Fit("letterbox", 128).apply(read_picture(shared / "text/lines" / name), network))
        for name in list(expected)[:12]
    }
    session, decoder = Session(model), find_decoder("text", model, network, list(feeds.values())[:1])
    assert [str(decoder(session(feed))) for feed in feeds.values()] == [
        expected[name][0]["text"].strip() for name in feeds
    ]


def test_regions_lie_where_their_makers_code_finds_them(shared):
    model = onnx.load(shared / "models/ppocr_det.onnx")
    name, wanted = next(
        iter(json.loads((shared / "expected/ppocr_det.json").read_text())["pictures"].items())
    )
    page = read_picture(shared / "text/pages" / name)
    size = Size(*page.shape[:2])
    network = Size(*(round(side * 736 / min(page.shape[:2]) / 32) * 32 for side in page.shape[:2]))
    feeds = feeds_for(Fit("stretch").apply(page, network))
    decoder = replace(find_decoder("text-regions", model, network, [feeds]), least_score=0.5)
    found = decoder.task.moved(decoder(Session(model)(feeds)), PixelMap.resize(network, size))
    assert len(found.corners) == len(wanted)
    for region in wanted:
        assert max(polygon_overlap(np.array(region["corners"], float), got) for got in found.corners) > 0.85
