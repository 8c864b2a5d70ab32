"""Both programs read a picture as prep does: they give its pixels, its doubt or its refusal."""

import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from pipeline.errors import Refused
from pipeline.pictures.files import has_unknown_depth, read_picture
from tests.host.bench import PIXELS, Bench, noise, prepare, preprocessing
from tests.host.stacks import STB
from tests.host.test_decode import giving, shares

GIVEN = preprocessing(48, 64)
PICTURE = cv2.resize(noise(6, 8), (64, 48), interpolation=cv2.INTER_CUBIC)
DEEP = PICTURE.astype(np.uint16)
JPEG_LEVELS = 4  # stb_image and libjpeg round differently


def saved(kind, mode="RGB", orientation=None, **options):
    image, file = Image.fromarray(PICTURE).convert(mode), io.BytesIO()
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(PICTURE[..., 0] | 128))
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image.save(file, kind, **options)
    return file.getvalue()


def by_opencv(suffix, values):
    return cv2.imencode(suffix, values)[1].tobytes()


def pnm(magic, white):
    values = np.rint((PICTURE if magic in ("P3", "P6") else PICTURE[..., 0]) / 255 * white).astype(int)
    binary = values.astype(">u2" if white > 255 else np.uint8).tobytes()
    body = binary if magic in ("P5", "P6") else " ".join(map(str, values.ravel())).encode() + b"\n"
    return f"{magic}\n# a note, 12\n64 48\n{white}\n".encode() + body


def cut(data, share, end=b""):
    return data[: int(len(data) * share)] + end


def huge_png():
    data = saved("PNG")
    header = b"IHDR" + struct.pack(">II", 13000, 13000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def flipped_bit_png():
    data = bytearray(saved("PNG", compress_level=0))
    data[len(data) // 2] ^= 1
    return bytes(data)


def premultiplied_tiff():
    return saved("TIFF", "RGBA").replace(*(struct.pack("<HHIH", 338, 3, 1, kind) for kind in (2, 1)))


JPEGS = {
    "plain": saved("JPEG"),
    "progressive": saved("JPEG", progressive=True),
    "restarts": saved("JPEG", restart_marker_rows=1),
}
FILES = {
    **{
        f"turn {n}.{kind}": saved(kind, orientation=n)
        for kind in ("jpeg", "png", "tiff")
        for n in range(1, 9)
    },
    "turn 6.webp": saved("WEBP", orientation=6, lossless=True),
    **{f"{mode}.png": saved("PNG", mode) for mode in ("1", "L", "LA", "P", "RGBA")},
    **{f"{mode}.bmp": saved("BMP", mode) for mode in ("1", "L", "P", "RGB", "RGBA")},
    **{f"{mode}.tiff": saved("TIFF", mode) for mode in ("LA", "RGBA")},
    **{f"{mode}.jpeg": saved("JPEG", mode) for mode in ("L", "CMYK")},
    "premultiplied.tiff": premultiplied_tiff(),
    **{f"{m} {white}.ppm": pnm(m, white) for m in ("P5", "P6") for white in (15, 255, 1023, 65535)},
    **{f"{m} {white}.text.ppm": pnm(m, white) for m in ("P2", "P3") for white in (15, 255, 1023)},
    **{
        f"{name}{suffix}": by_opencv(suffix, values)
        for name, values in (("12 bits", DEEP * 16), ("16 bits", DEEP * 257), ("night", PICTURE // 16))
        for suffix in (".png", ".ppm", ".tiff")
    },
    **{
        f"{name}, {ending}.jpeg": data
        for name, whole in JPEGS.items()
        for ending, data in {
            "then zeros": whole + bytes(3000),
            "then a trailer": whole + b"a phone's video",
            "cut": cut(whole, 0.9),
            "cut and closed": cut(whole, 0.9, b"\xff\xd9"),
            "cut and zeroed": cut(whole, 0.9, bytes(3000)),
        }.items()
    },
    **{
        f"cut at {share}.{kind}": cut(saved(kind), share)
        for kind in ("png", "bmp", "ppm", "webp", "tiff")
        for share in (0.003, 0.5, 0.98)
    },
    "flipped bit.png": flipped_bit_png(),
    "huge.png": huge_png(),
    "huge.ppm": b"P6 30000 30000 255 ",
    "larger.ppm": b"P6 99999 99999 255 ",
    "floats.hdr": by_opencv(".hdr", PICTURE.astype(np.float32)),
}
NOT_IN_C = (".tiff", ".webp", ".text.ppm")


@pytest.fixture(scope="module", params=["c-nnsdk", "python-ksnn"])
def board(request, stand_ins, tmp_path_factory):
    if request.param == "c-nnsdk" and not STB:
        pytest.skip("needs libstb-dev")
    folder = tmp_path_factory.mktemp("pictures")
    prepare(folder, giving([shares(1, 3)], GIVEN), GIVEN, encoding=PIXELS)
    board = Bench(folder, stand_ins.stack(request.param), PIXELS)
    board.answer([shares(1, 3)])
    board.is_c = request.param == "c-nnsdk"
    return board


def assert_reads_as_prep(board, file):
    ran = board.start(file)
    try:
        picture = read_picture(file)
    except Refused:
        assert (ran.status, ran.out) == (1, "") and file.name in ran.err
        return
    if board.is_c and file.name.endswith((*NOT_IN_C, ".tif")):
        assert ran.status == 1 and "use the Python program" in ran.err
        return
    assert ran.status == 0, ran.err
    assert "has 16 bits" in ran.err if has_unknown_depth(file, picture) else ran.err == ""
    within = JPEG_LEVELS if board.is_c and file.suffix.startswith(".j") else 0
    np.testing.assert_allclose(board.received(), GIVEN.to_input(GIVEN.to_frame(picture)), 0, within)


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_prep_reads_it(name, board, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert_reads_as_prep(board, tmp_path / name)


def test_a_huge_header_is_named_as_such(board, tmp_path):
    (tmp_path / "huge.ppm").write_bytes(FILES["larger.ppm"])
    assert "scale it down" in board.start(tmp_path / "huge.ppm").err


def test_odd_files_from_real_life(board, shared):
    folders = ("pictures", "files/host_pictures", "files/twelve_bit")
    files = [
        file for name in folders for file in Path(shared, "cases", name).iterdir() if file.suffix != ".avi"
    ]
    assert len(files) > 5
    for file in files:
        assert_reads_as_prep(board, file)
