"""Both programs print only the classes of `outputs.classes`, as prep finds them."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.host import write_host_code
from pipeline.output.manifest import read_manifest
from tests.host.kinds import KINDS
from tests.host.test_decode import set_up
from tests.host.test_tasks import compare
from tests.support import random


def keeping(folder, task, outputs, classes):
    """Writes a folder whose form keeps these classes, and returns a picture's file."""
    file = set_up(folder, task, outputs, {})[1]
    manifest = read_manifest(folder)
    manifest = replace(manifest, output_form=manifest.output_form | {"kept_classes": classes})
    (folder / "manifest.json").write_text(manifest.to_json(), encoding="utf-8")
    write_host_code(folder, manifest)
    return file


@pytest.mark.parametrize("kind", ["keypoints", "centernet", "rows with class numbers"])
def test_detectors(kind, bench, tmp_path):
    file = keeping(tmp_path, *KINDS[kind][:2], [0, 2])
    assert {one["class"] for one in compare(bench(), file)} == {0, 2}


def test_a_classifier(bench, tmp_path):
    file = keeping(tmp_path, "classify", [np.float32([[0.5, 0.1, 0.15, 0.25]])], [1, 3])
    np.testing.assert_allclose(bench().run(file).numbers(), [[3, 0.25], [1, 0.1]])


def test_a_segmenter(bench, tmp_path):
    file = keeping(tmp_path, "segment", [random(1, 5, 16, 24)], [1, 3])
    assert bench().run(file).numbers()[:, 0].tolist() == [1, 3]
