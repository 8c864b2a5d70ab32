import random
import zipfile

import onnx
import pytest

from pipeline import limits
from pipeline.errors import Refused
from pipeline.graph.model_file import read_model
from tests.support import small_net


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "models/net.onnx"
    path.parent.mkdir()
    onnx.save(small_net(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_external_weights_are_read_in(external):
    assert read_model(external).graph.initializer[0].raw_data == small_net().graph.initializer[0].raw_data


def test_missing_or_cut_off_weights_are_named(external):
    weights = external.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(Refused, match=r'cannot be read from "weights\.bin"'):
        read_model(external)
    weights.unlink()
    with pytest.raises(Refused, match=r'"weights\.bin" is missing'):
        read_model(external)


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_weights_cannot_lie_outside_the_models_folder(external, tmp_path, how):
    outside = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    external.with_name("link.bin").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    location = {"relative": "../weights.bin", "absolute": str(outside), "link": "link.bin"}[how]
    model.graph.initializer[0].external_data[0].value = location
    external.write_bytes(model.SerializeToString())
    with pytest.raises(Refused, match="outside the model's folder"):
        read_model(external)


def test_other_files_are_called_what_they_are(tmp_path):
    path = tmp_path / "net.onnx"
    for data, message in [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (small_net().SerializeToString()[:300], "cut off"),
        (b"", "0 bytes"),
    ]:
        path.write_bytes(data)
        with pytest.raises(Refused, match=message):
            read_model(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", "")
    with pytest.raises(Refused, match="PyTorch"):
        read_model(path)
    with pytest.raises(Refused, match=r'the nearest is "net\.onnx"'):
        read_model(tmp_path / "nett.onnx")


def test_a_model_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(limits.MODEL_BYTES + 1)
    with pytest.raises(Refused, match=f"{limits.MODEL_BYTES + 1} bytes is over the limit"):
        read_model(tmp_path / "huge.onnx")


def test_damaged_models_never_give_a_traceback(prep, tmp_path):
    (tmp_path / "c.toml").write_text(
        '[model]\npath = "net.onnx"\n[input]\nheight = 16\n[target]\nboard = "vim3"'
    )
    rng, whole, statuses = random.Random(0), small_net(channels=1).SerializeToString(), set()
    for _ in range(150):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, 65, 127, 255])
        (tmp_path / "net.onnx").write_bytes(data)
        statuses.add(prep("run", tmp_path / "c.toml", "--out", tmp_path / "out").status)
    assert {0, 2} <= statuses <= {0, 1, 2}
