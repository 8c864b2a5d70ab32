"""The C library for a caller who runs the network, on this machine and for aarch64."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from pipeline.portable.fit import Fit
from pipeline.portable.npu_openvx import TYPES
from pipeline.targets.encoding import Encoding
from tests.host.bench import PIXELS, decoded, encoded, noise, prepare, preprocessing
from tests.host.stacks import QEMU, STAND_INS, build_in, execute, make
from tests.host.test_decode import NETWORK, PICTURE, giving, raw_maps
from tests.nb_files import nb_bytes
from tests.tasks.decoding import decoded as decoded_by_prep

pytestmark = pytest.mark.usefixtures("stand_ins")

MAPS = [level.astype(np.float32) for level in raw_maps()]
STORED = [Encoding("uint8", 0.01, 7), "float32", Encoding("int16", 2.0**-12, 0)]
FRAME = noise(PICTURE.height, PICTURE.width)
# The file that each board's runtime loads, and how that runtime lays out and lists a tensor of four axes.
RUNTIMES = {
    "a733": (nb_bytes([], [], chip=0x1000003B), (0, 1, 2, 3), lambda shape: shape[::-1]),
    "vim4": (b"0\0\0\0ADLA" + bytes(8), (0, 2, 3, 1), lambda shape: shape),
}


@dataclass
class Program:
    folder: Path
    board: str
    given: object
    command: list

    def run(self, stored_input=PIXELS, order=(0, 1, 2), file=None, change=lambda tensors: tensors):
        contents, axes, listed = RUNTIMES[self.board]
        (self.folder / "network").write_bytes(file or contents)
        FRAME.tofile(self.folder / "frame")
        blank = np.zeros_like(self.given.to_input(self.given.to_frame(FRAME)))
        tensors = []
        for at, (values, stored) in enumerate(
            [(blank, stored_input), *((MAPS[i], STORED[i]) for i in order)]
        ):
            raw = np.ascontiguousarray(encoded(values, stored).transpose(axes))
            raw.tofile(path := self.folder / f"tensor{at}")
            numbers = (1, 0) if isinstance(stored, str) else (stored.scale, stored.zero_point)
            tensors.append([path, TYPES.index(raw.dtype.name), *numbers, raw.nbytes, *listed(raw.shape)])
        start = [self.folder / "network", self.folder / "frame", str(PICTURE.width), str(PICTURE.height)]
        return execute(self.command, [*start, *(",".join(map(str, one)) for one in change(tensors))])

    def assert_is_right(self, stored_input, order):
        found = self.run(stored_input, order).numbers()
        wanted = stored_input.quantize(self.given.to_input(self.given.to_frame(FRAME)))
        assert (self.folder / "tensor0").read_bytes() == wanted.transpose(RUNTIMES[self.board][1]).tobytes()
        outputs = [decoded(encoded(*pair), pair[1]) for pair in zip(MAPS, STORED, strict=True)]
        by_prep = decoded_by_prep("yolox", outputs, NETWORK).above(0.3)
        assert len(found) > 10 and found[:, 0].tolist() == by_prep.classes.tolist()
        np.testing.assert_allclose(found[:, 1], by_prep.scores, atol=1e-5)
        boxes = self.given.way_back(PICTURE).clipped(by_prep.boxes)
        np.testing.assert_allclose(found[:, 2:], boxes, atol=0.01)


def built(folder, board, compiler="gcc", flags="-fsanitize=address,undefined", runner=(), **changes):
    given = preprocessing(NETWORK.height, NETWORK.width, fit=Fit("letterbox", 114), **changes)
    prepare(folder, giving(MAPS, given), given, "yolox", board=board)
    make(folder, "NAME=door", f"CC={compiler}", f"CFLAGS=-Wall -Wextra -Werror {flags}")
    sources = [STAND_INS / "own_runtime.c", "libdoor.a"]
    build_in(folder, [compiler, "-Wall", "-pedantic", flags, "-I.", *sources, "-lm", "-o", "user"])
    return Program(folder, board, given, [*runner, folder / "board/c/user"])


@pytest.fixture(scope="module", params=RUNTIMES)
def program(request, tmp_path_factory):
    return built(tmp_path_factory.mktemp(request.param), request.param)


@pytest.mark.parametrize("stored_input", [PIXELS, Encoding("int16", 2.0**-6, 0)], ids=["pixels", "int16"])
def test_it_fits_and_decodes_in_the_runtimes_own_order(program, stored_input):
    program.assert_is_right(stored_input, order=(2, 0, 1))


def test_a_normalised_batch_is_rounded_once(tmp_path):
    normalising = {"batch": 2, "apply": "host", "mean": (120, 110, 100), "std": (58, 57, 59)}
    built(tmp_path, "vim4", flags="-O0", **normalising).assert_is_right(
        Encoding("uint8", 0.0187, 114), (0, 1, 2)
    )


@pytest.mark.slow
@pytest.mark.parametrize("board", RUNTIMES)
def test_it_is_right_on_aarch64(board, tmp_path):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which(QEMU[0])):
        pytest.skip("needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    built(tmp_path, board, "aarch64-linux-gnu-gcc", "-O2", QEMU).assert_is_right(PIXELS, (1, 2, 0))


def changed(place, start, *values):
    def change(tensors):
        tensors[place][start : start + len(values)] = values
        return tensors

    return change


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"file": nb_bytes([], [], chip=0x10000016)}, "is for chip 0x10000016, and this model is for a"),
        ({"file": b"something else"}, "is not a .nb, .tflite or .adla file"),
        ({"change": lambda tensors: tensors[:-1]}, "the model has 3 outputs, and 2 buffers were given"),
        ({"change": changed(0, 5, 1, 3, 64, 96)}, 'no buffer has the sizes .* of "x"'),
        ({"change": changed(1, 5, 1, 8, 8, 12)}, 'no buffer has the sizes .* of "y0"'),
        ({"change": changed(1, 4, 700)}, '"y0" has 700 bytes, and its type needs 768'),
        ({"change": changed(1, 2, 0)}, '"y0" needs the type, scale and zero point'),
    ],
)
def test_what_does_not_fit_is_refused(program, fault, message):
    ran = program.run(**fault)
    assert (ran.status, ran.out) == (1, "") and re.search(message, ran.err)


def test_the_readmes_function_compiles(program, tmp_path):
    (text,) = re.findall(r"```c\n(.*?)```", (program.folder / "board/README.md").read_text(), re.DOTALL)
    (tmp_path / "main.c").write_text(text.replace("model.h", "door.h").replace("model_", "door_"))
    build_in(
        program.folder,
        ["gcc", "-Wall", "-Werror", "-I.", "-c", tmp_path / "main.c", "-o", tmp_path / "main.o"],
    )
    assert b"door_decode_from" in (tmp_path / "main.o").read_bytes()
