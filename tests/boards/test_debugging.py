"""`prep inspect` and `prep board` on the files and logs of each board."""

import json
import struct

import numpy as np
import pytest

from pipeline.output.manifest import read_manifest
from pipeline.targets.boards import BOARDS
from tests.nb_files import nb_bytes

CHIPS = {name: board.chip for name, board in BOARDS.items() if board.chip.npu}


def nb_for(folder, place, chip, version=0x1000F):
    manifest = read_manifest(folder)
    sides = ([(port.shape, port.encoding) for port in ports] for ports in (manifest.inputs, manifest.outputs))
    data = nb_bytes(*sides, chip=chip)
    (file := place / "model.nb").write_bytes(data[:4] + struct.pack("<I", version) + data[8:])
    return file


def dims(prep, folder, file):
    return json.loads(prep("board", "dims", folder, file, "--json").out)


@pytest.mark.parametrize("name", CHIPS)
def test_a_network_is_named_by_its_chip_and_fits_only_its_own_board(name, prep, folder_of, tmp_path):
    chip, file = CHIPS[name], nb_for(folder_of("a733"), tmp_path, CHIPS[name].npu.id, 0x1001E)
    shown = prep("inspect", file).out
    assert chip.name in shown and f'target.board = "{name}"' in shown
    assert chip.name in json.loads(prep("inspect", file, "--json").out)["chip_name"]
    for board in ("a733", "vim3l", "vim4"):
        found = dims(prep, folder_of(board), file)
        assert found["cause"] == ("match" if board == name else "chip")
        assert board == name or (chip.name in found["summary"] and f'"{name}"' in found["fix"])


@pytest.mark.parametrize(
    ("chip", "named"), [(0xEE, "0xEE (V853)"), (0x10000020, "0x10000020 (unknown to prep)")]
)
def test_a_chip_of_no_board_is_named_and_caught(chip, named, prep, folder_of, tmp_path):
    file = nb_for(folder := folder_of("vim3"), tmp_path, chip)
    assert named in prep("inspect", file).out
    for subject in (folder, folder / "model.onnx"):
        found = dims(prep, subject, file)
        assert found["cause"] == "chip" and named in found["summary"]


def test_an_unknown_format_still_gives_its_chip(prep, folder_of, tmp_path):
    file = nb_for(folder_of("a733"), tmp_path, 0x1000003B, 0x30000)
    for done in (prep("inspect", file), prep("board", "dims", folder_of("a733"), file)):
        assert done.status == 2 and "(A733)" in done.err and "0x00030000" in done.err
    assert dims(prep, folder_of("t527"), file)["cause"] == "chip"


def test_the_log_of_allwinners_vpm_run(prep, folder_of, tmp_path):
    """The lines have the form of those that Radxa's manual shows."""
    numbers = "data_format=2, quant_format=2, name={}, scale=1.000000, zero_point=0"
    lines = ["cid=0x1000003b, device_count=1", "  device[0] core_count=1"]
    lines += ["input 0 dim 36 24 3 1, " + numbers.format("input/output[0]")]
    lines += [
        f"ouput {at} dim {sizes}, " + numbers.format(f"uid_{at}_sub_uid_1_out_0")
        for at, sizes in enumerate(["12 8 4 1", "12 8 4 1", "6 4 16 1"])
    ]
    (log := tmp_path / "log").write_text("\n".join([*lines, "vpm run ret=0\n"]))
    found = dims(prep, folder_of("a733"), log)
    assert [row["verdict"] for row in found["inputs"] + found["outputs"]] == ["match"] * 4
    assert (found["cause"], dims(prep, folder_of("t527"), log)["cause"]) == ("match", "chip")


@pytest.mark.parametrize("words", ["sizes_of_dim:", "shape: "])
@pytest.mark.parametrize(
    ("sizes", "cause"),
    [("1,24,36,3", "match"), ("3,36,24,1", "layout"), ("36,24,3,1", "layout"), ("1,24,32,3", "size")],
)
def test_a_vim4_lists_its_sizes_in_natural_order(words, sizes, cause, prep, folder_of, tmp_path):
    (log := tmp_path / "log").write_text(f"input[0] {words}{sizes}\n")
    assert dims(prep, folder_of("vim4"), log)["cause"] == cause
    shown = prep("board", "dims", folder_of("vim4"), log).out
    assert sizes in shown and "channels last" in " ".join(shown.split()) and "sizes_of_dim" not in shown


@pytest.mark.parametrize(
    ("axes", "cause"), [((0, 2, 3, 1), "match"), ((0, 1, 2, 3), "match"), ((0, 3, 2, 1), "output-transposed")]
)
def test_a_vim4s_dumps_may_have_the_channels_last(axes, cause, prep, folder_of, tmp_path):
    folder = folder_of("vim4")
    for at, port in enumerate(read_manifest(folder).outputs):
        stored = port.encoding.quantize(np.load(folder / f"board/expected{at}.npy"))
        (tmp_path / f"output{at}.bin").write_bytes(stored.transpose(axes).tobytes())
    found = json.loads(prep("board", "compare", folder, tmp_path, "--json").out)
    assert (found["cause"] == "match") == (cause == "match") and "revers" not in (found["fix"] or "")
