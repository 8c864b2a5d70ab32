import onnx
import pytest

from pipeline.portable.fit import Size
from pipeline.tasks.stated import Stated, stated_in


def stating(**entries):
    model = onnx.ModelProto()
    onnx.helper.set_model_props(model, entries)
    return stated_in(model)


def test_what_ultralytics_writes():
    assert stating(
        task="pose",
        imgsz="[320, 640]",
        names="{0: 'cat', 1: \"o'wl\", 2: 7}",
        kpt_shape="[17, 3]",
        end2end="True",
    ) == Stated("yolo-pose", Size(320, 640), ("cat", "o'wl", "7"), (17, 3), end_to_end=True, is_whole=True)


def test_the_head_and_the_tasks_that_give_maps():
    assert stating(task="detect", head="RTDETRDecoder").head == "RTDETRDecoder"
    assert [stating(task=task).task for task in ("semantic", "depth")] == ["segment", "image"]


def test_characters_keep_their_space():
    assert stating(character="a\r\n \r\nb\r\n") == Stated("text", names=("a", " ", "b"))


@pytest.mark.parametrize("text", ["", "{0: ", "print('run')", "{-1: 'a'}", "[[0]]", "{10**12: 'a'}"])
def test_an_entry_of_another_form_states_nothing(text):
    assert stating(task=text, imgsz=text, names=text, kpt_shape=text, end2end=text) == Stated()
