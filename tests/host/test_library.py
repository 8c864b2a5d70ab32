"""The C library in a user's own program."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from pipeline.host import write_host_code
from pipeline.output.manifest import read_manifest
from pipeline.portable.fit import Fit, Size
from pipeline.tasks.decoder import open_decoder
from tests.host.bench import Bench, prepare, preprocessing
from tests.host.stacks import GENERAL, STAND_INS, build_in, execute, make
from tests.host.test_decode import PICTURE, giving
from tests.host.test_frames import WITH_JSON

pytestmark = pytest.mark.usefixtures("stand_ins")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def with_library(folder, kind, *settings, name="door", **changes):
    """Writes a folder, builds its library for nnsdk, and gives a bench that has the kind's outputs as its answer."""
    (task, outputs, names), given = WITH_JSON[kind], preprocessing(64, 96, **changes)
    folder.mkdir(exist_ok=True)
    prepare(folder, giving(outputs, given), given, task, names=names)
    write_host_code(folder, read_manifest(folder), name)
    make(folder, "lib", f"NNSDK_INCLUDE={STAND_INS}", *settings)
    board = Bench(folder, lambda _: None)
    board.answer(outputs)
    return board


def user_of(board, *flags):
    sources = [STAND_INS / "use_library.c", "libdoor.a", STAND_INS / "nnsdk.c"]
    build_in(board.folder, ["gcc", *STRICT, *flags, "-I.", *sources, "-lm", "-pthread", "-o", "user"])
    return lambda *arguments: execute([board.folder / "board/c/user"], arguments)


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    return with_library(tmp_path_factory.mktemp("masks"), "masks")


def test_it_exports_only_its_own_names_and_has_no_globals_no_printing_and_no_exit(masks):
    symbols = [line.split()[-2:] for line in build_in(masks.folder, ["nm", "libdoor.a"]).splitlines()[2:]]
    exported = {name for kind, name in symbols if kind.isupper() and kind != "U"}
    assert exported >= {"door_open", "door_run", "door_close"} and all(
        x.startswith("door_") for x in exported
    )
    used = {name for kind, name in symbols if kind == "U"}
    assert "calloc" in used and not used & {
        "exit",
        "abort",
        "stderr",
        "stdout",
        "printf",
        "puts",
        "perror",
        "qsort",
    }
    sizes = dict(
        line.split()[:2] for line in build_in(masks.folder, ["size", "-A", "libdoor.a"]).splitlines() if line
    )
    assert not any(
        int(size) for name, size in sizes.items() if re.match(r"\.t?(bss|data)(?!\.rel\.ro)", name)
    )


def test_no_name_can_clash_with_the_librarys_own():
    endings = set(
        re.findall(r"NAME(_\w+)\(", "".join(path.read_text() for path in GENERAL.glob("library/*.h")))
    )
    code = re.sub(
        r'/\*.*?\*/|"[^"\n]*"',
        "",
        "".join(path.read_text() for path in GENERAL.glob("library/*")),
        flags=re.DOTALL,
    )
    functions = set(re.findall(r"\b(?!NAME_|aml_)(\w+)\(", code))
    assert len(endings) > 10 and [name for name in functions if name.endswith(tuple(endings))] == []


@pytest.mark.parametrize(
    ("stem", "name"), [("door-cam.v2", "door_cam_v2"), ("640", "model_640"), ("$(门)", "model")]
)
def test_the_name_is_that_of_the_config(stem, name, prep, tmp_path):
    prepare(tmp_path, giving(WITH_JSON["vector"][1], given := preprocessing(8, 8)), given)
    (config := tmp_path / f"{stem}.toml").write_text(
        'model.path = "model.onnx"\ninput.layout = "nchw"\npreprocess.color = "rgb"\ntarget.board = "vim3"'
    )
    assert prep("run", config, "--out", tmp_path / "out").status == 0
    make(tmp_path / "out", "lib", f"NNSDK_INCLUDE={STAND_INS}")
    assert {path.name for path in tmp_path.glob("out/board/c/*.[ah]")} == {f"lib{name}.a", f"{name}.h"}
    wrong = subprocess.run(
        ["make", "lib", "NAME=my-door"], cwd=tmp_path / "out/board/c", capture_output=True, text=True
    )
    assert wrong.returncode and "give a name for C" in wrong.stderr
    make(tmp_path / "out", "clean")
    assert sorted(path.name for path in tmp_path.glob("out/board/c/*")) == ["Makefile", "library", "program"]


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_the_readmes_program_has_twenty_lines_and_runs(compiler, masks, tmp_path, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (program,) = re.findall(r"```c\n(.*?)```", (masks.folder / "board/README.md").read_text(), re.DOTALL)
    assert program.count("\n") <= 20
    (tmp_path / "main.c").write_text(program)
    build_in(masks.folder, ["gcc", "-c", STAND_INS / "nnsdk.c", "-o", tmp_path / "nnsdk.o"])
    sources = [tmp_path / "main.c", "libdoor.a", tmp_path / "nnsdk.o"]
    build_in(masks.folder, [compiler, *STRICT, "-I.", *sources, "-lm", "-o", tmp_path / "main"])
    assert "model.nb: No such file" in execute([tmp_path / "main"], []).err
    (tmp_path / "frames").write_bytes(bytes(1920 * 1080 * 3))
    monkeypatch.chdir(masks.folder)
    with (tmp_path / "frames").open() as frames:
        printed = execute([tmp_path / "main"], [], frames).numbers()
    wanted = found_by_prep(masks, (1080, 1920))
    np.testing.assert_allclose(printed[:, 2:], np.tile(wanted.boxes, (2, 1)), atol=0.06)


def found_by_prep(board, size):
    manifest = read_manifest(board.folder)
    decoder = open_decoder(board.folder, manifest)
    found = decoder({f"y{i}": x.astype(np.float32) for i, x in enumerate(WITH_JSON["masks"][1])}).above(0.3)
    return decoder.task.moved(found, manifest.preprocessing.way_back(Size(*size)))


def test_mistakes_come_back_as_values_and_the_handle_goes_on(masks):
    ran = user_of(masks, "-fsanitize=address")("mistakes", masks.nb)
    statuses, messages = zip(*(line.split(" ", 1) for line in ran.out.splitlines()), strict=True)
    parts = [
        "no pixels",
        "0 wide",
        "stride is 131",
        "unknown format",
        "no box",
        "no object 0",
        "no map",
        "max_results",
        "NULL",
        "missing.nb",
    ]
    assert (ran.err, "".join(statuses)) == ("", "1" * 9 + "20") and int(messages[-1]) > 3
    assert [part for part, message in zip(parts, messages, strict=False) if part not in message] == []


def test_masks_have_preps_pixels(masks):
    lines, found = user_of(masks)("masks", masks.nb).out.splitlines(), found_by_prep(masks, PICTURE)
    for line, box, mask in zip(lines, found.boxes, found.masks, strict=True):
        wanted, (window, inside) = np.zeros(PICTURE, bool), mask.pixels(box)
        wanted[window] = inside
        assert (np.array(list(line), int).reshape(PICTURE) != wanted).sum() <= 1


@pytest.mark.slow
def test_two_handles_work_in_two_threads(tmp_path):
    board = with_library(tmp_path, "masks", "CFLAGS=-O1 -fsanitize=thread")
    user, other = user_of(board, "-fsanitize=thread"), tmp_path / "other.nb"
    shutil.copyfile(board.nb, other)
    for index, output in enumerate(WITH_JSON["masks"][1]):
        (output * 0.9).astype(np.float32).tofile(f"{other}.output{index}")
    alone = [user("threads", file).out for file in (board.nb, other)]
    assert alone[0].split()[-1] != alone[1].split()[-1]
    assert sorted(user("threads", board.nb, other).out.splitlines(keepends=True)) == sorted(alone)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "masks",
        "rotated boxes",
        "yunet",
        "regions",
        "values",
        "text",
        "vector",
        "classes",
        "labels",
        "no task",
    ],
)
def test_a_frame_takes_no_memory(kind, tmp_path):
    board = with_library(
        tmp_path, kind, "CFLAGS=-O0", fit=Fit(interpolation="area" if len(kind) % 2 else "linear")
    )
    allocations, results = map(int, user_of(board, "-DCOUNTS_ALLOCATIONS")("", board.nb).out.split())
    assert allocations == 0 and results >= 8
