"""The Python package's `CallerModel`, with LiteRT as the caller's own runtime."""

import importlib

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.host.stacks import importing
from tests.nb_files import nb_bytes

PIXELS = ("uint8", 1.0, 0)


@pytest.fixture
def package(folder_of):
    with importing(folder_of("stm32mp25") / "board/python"):
        yield importlib.import_module("python")


@pytest.fixture
def out(folder_of):
    return folder_of("stm32mp25")


def runtime(file, wrap):
    interpreter = Interpreter(str(file))
    interpreter.allocate_tensors()

    def run(tensor):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
        interpreter.invoke()
        return wrap(
            [
                (interpreter.get_tensor(one["index"]), *one["quantization"])
                for one in interpreter.get_output_details()
            ]
        )

    return run


@pytest.mark.parametrize("form", ["bytes", "floats in another order", "a .nb"])
def test_it_gives_the_results_of_the_packages_own_back_end(form, package, out, tmp_path):
    def wrap(outputs):
        if form == "floats in another order":
            return [
                (levels.astype(np.float32) - zero) * np.float32(scale)
                for levels, scale, zero in outputs[2:] + outputs[:2]
            ]
        return [
            package.Stored(np.frombuffer(levels.tobytes(), np.uint8), *numbers)
            for levels, *numbers in outputs
        ]

    file = loaded = out / "model.tflite"
    if form == "a .nb":
        (file := tmp_path / "model.nb").write_bytes(nb_bytes([], [], chip=0x15))
        loaded = out / "stedgeai/model.tflite"
    picture = cv2.imread(str(out / "calibration" / (out / "calibration/dataset.txt").read_text().split()[0]))
    wanted = package.Model(out / "model.tflite", delegate="none", warn=print).arrays(picture)
    got = package.CallerModel(file, runtime(loaded, wrap), PIXELS).arrays(picture)
    assert list(got) == list(wanted) == ["y", "z", "coarse"]
    for name, values in wanted.items():
        np.testing.assert_allclose(got[name], values, atol=1e-6)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda stored: [stored[1], stored[0], stored[2]], "2 of 3 outputs differ"),
        (lambda stored: [one._replace(zero_point=0) for one in stored], "outputs differ"),
        (lambda stored: stored[:2], "the model has 3 outputs, and `run` returned 2"),
        (lambda stored: [one.levels for one in stored], "with its encoding"),
        (lambda stored: [one._replace(levels=one.levels.T) for one in stored], "nothing of the shape"),
    ],
)
def test_a_mistake_of_the_caller_is_caught_as_it_opens(mistake, message, package, out):
    run = runtime(out / "model.tflite", lambda outputs: mistake([package.Stored(*one) for one in outputs]))
    with pytest.raises(ValueError, match=message):
        package.CallerModel(out / "model.tflite", run, PIXELS)
