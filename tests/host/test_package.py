"""The board's Python as a package in a user's own program."""

import importlib
import re
import shutil

import numpy as np

from tests.host.bench import noise, prepare, preprocessing
from tests.host.stacks import importing
from tests.host.test_decode import DETECTORS, giving
from tests.support import ROOT


def test_two_models_under_other_names_keep_their_own_facts(tmp_path):
    cases = {"door": ("classify", [np.array([[0.0, 9, 1]])], 8), "yard": (*DETECTORS["yolov8"], 64)}
    for name, (task, outputs, height) in cases.items():
        (folder := tmp_path / f"{name}-out").mkdir()
        given = preprocessing(height, height * 3 // 2)
        prepare(folder, giving(outputs, given), given, task)
        shutil.copytree(folder / "board/python", tmp_path / name)
    with importing(tmp_path / "door"), importing(tmp_path / "yard"):
        answer, *models = map(importlib.import_module, ("door.answer", "door.model", "yard.model"))
        assert [answer.to_input(model, noise(9, 9)).shape[2] for model in models] == [8, 64]
        classes, objects = (
            answer.result_of(model, answer.parts_of(model, outputs), (50, 50))
            for model, (_, outputs, _) in zip(models, cases.values(), strict=True)
        )
    assert classes.classes[0] == 1 and len(objects.boxes) > 3 and objects.boxes.max() <= 50


def test_the_manuals_program_finds_what_the_model_gives(tmp_path, monkeypatch):
    task, outputs = DETECTORS["yolov8"]
    prepare(tmp_path, giving(outputs, given := preprocessing(64, 96)), given, task)
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/host-code.md").read_text(), re.DOTALL)

    class Npu:
        def __init__(self, model, file):
            self.shape = model.INPUT[1]

        def run(self, tensor):
            assert tensor.shape == self.shape
            return outputs

    with importing(tmp_path / "board/python"):
        monkeypatch.setattr("python.npu_litert.Npu", Npu)
        exec(program, names := {"picture": noise(64, 96)})
    assert names["found"].scores[0] == np.float32(outputs[0][0, 4:].max())
