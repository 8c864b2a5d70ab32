import cv2
import numpy as np
import pytest
from PIL import Image

from pipeline import limits
from pipeline.calibration.choose import choose
from pipeline.calibration.find import find_pictures, passed_over
from pipeline.errors import Refused
from pipeline.pictures.files import encode, read_picture
from pipeline.portable.fit import Size
from pipeline.verify.samples import noise_picture
from tests.support import small_net, write_pictures

PICTURE = noise_picture(Size(12, 20), 0)


def test_pictures_as_people_save_them_read_like_clean_ones(tmp_path):
    clean = Image.fromarray(PICTURE)
    upright = Image.Exif()
    upright[0x0112] = 6
    clean.convert("RGBA").save(tmp_path / "alpha, with spaces.png")
    clean.save(tmp_path / "照片.webp", lossless=True)
    clean.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.PNG", exif=upright)
    cv2.imwrite(str(tmp_path / "deep.png"), PICTURE[..., ::-1].astype(np.uint16) * 257)
    assert len(find_pictures(tmp_path)) == 4
    for path in find_pictures(tmp_path):
        np.testing.assert_array_equal(read_picture(path), PICTURE, path.name)
    for mode in ("L", "P"):
        clean.convert(mode).save(tmp_path / "other.png")
        np.testing.assert_array_equal(
            read_picture(tmp_path / "other.png"), clean.convert(mode).convert("RGB")
        )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_cut_off_picture_is_named(tmp_path, suffix, share):
    data = encode(noise_picture(Size(64, 64), 0), suffix)
    (tmp_path / f"half{suffix}").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(Refused, match=f"half{suffix}. is cut off"):
        read_picture(tmp_path / f"half{suffix}")


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 30000 30000 255 ")
    with pytest.raises(Refused, match=f"900000000 pixels is over the limit of {limits.PICTURE_PIXELS}"):
        read_picture(tmp_path / "huge.ppm")


def test_a_folder_gives_its_pictures_and_nothing_else(tmp_path):
    wanted = find_pictures(write_pictures(tmp_path / "a", 2))
    write_pictures(tmp_path / ".thumbnails", 1)
    for junk in ("Thumbs.db", "._000.png", "labels.txt"):
        (tmp_path / junk).write_text("junk")
    assert find_pictures(tmp_path) == wanted


def test_a_list_as_people_save_it(tmp_path):
    wanted = find_pictures(write_pictures(tmp_path / "my, pictures", 3))
    lines = [
        "\ufeffmy, pictures/000.png ",
        "",
        "# more",
        '"my, pictures\\001.png"',
        "./my, pictures/002.png, 813",
    ]
    (tmp_path / "list.txt").write_bytes("\r\n".join(lines).encode())
    assert find_pictures(tmp_path / "list.txt") == wanted


@pytest.mark.parametrize(
    ("line", "message"), [("000.PNG", 'nearest is "000.png"'), (r"D:\a.png", "Windows drive")]
)
def test_a_wrong_line_is_named(tmp_path, line, message):
    (write_pictures(tmp_path, 1) / "list.txt").write_text(f"000.png\n{line}\n")
    with pytest.raises(Refused, match=f"line 2 .*{message}"):
        find_pictures(tmp_path / "list.txt")


def test_too_many_pictures_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PICTURES_LISTED", 3)
    with pytest.raises(Refused, match="over the limit of 3"):
        find_pictures(write_pictures(tmp_path, 5))


def test_duplicates_are_dropped_and_never_measured_on(tmp_path):
    for number in range(8):
        picture = noise_picture(Size(480, 640), number)
        (tmp_path / f"{number}.png").write_bytes(encode(picture))
        (tmp_path / f"{number} copy.jpg").write_bytes(encode(picture, ".jpg"))
    choice = choose(find_pictures(tmp_path), 100, hold_back=True)
    assert sorted(path.name[0] for path in choice.calibration + choice.unseen) == list("01234567")
    assert len(choice.unseen) == 2


def test_the_rare_kind_of_picture_is_taken(tmp_path):
    for number in range(40):
        picture = noise_picture(Size(32, 32), number)
        (tmp_path / f"{number:02}.png").write_bytes(encode(picture // 8 if number == 17 else picture))
    choice = choose(find_pictures(tmp_path), 4, hold_back=False)
    assert len(choice.calibration) == 4 and tmp_path / "17.png" in choice.calibration


@pytest.mark.parametrize("maxval", [15, 255, 1023, 4095, 65535])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_a_pgm_or_ppm_is_scaled_by_its_maxval(tmp_path, magic, maxval):
    wanted = PICTURE if magic in ("P3", "P6") else PICTURE[..., :1]
    codes = np.rint(wanted / 255 * maxval).astype(">u2" if maxval > 255 else np.uint8)
    body = codes.tobytes() if magic in ("P5", "P6") else " ".join(map(str, codes.ravel())).encode() + b"\n"
    (path := tmp_path / "a.ppm").write_bytes(f"{magic}\n# a note\n20 12\n{maxval}\n".encode() + body)
    assert np.abs(read_picture(path) - codes / maxval * 255).max() < 1
    assert choose([path], 1, hold_back=False).doubts == ()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_twelve_bits_in_sixteen_are_doubted(tmp_path, suffix):
    for name, values in (
        ("twelve", PICTURE * np.uint16(16)),
        ("full", PICTURE * np.uint16(257)),
        ("night", PICTURE // 16),
    ):
        cv2.imwrite(str(tmp_path / f"{name}{suffix}"), values)
    (doubt,) = choose(find_pictures(tmp_path), 3, hold_back=False).doubts
    assert f'twelve{suffix}" has 16 bits' in doubt


def test_a_tiff_is_not_darkened_by_its_alpha(tmp_path):
    upright = Image.Exif()
    upright[0x0112] = 6
    image = Image.fromarray(PICTURE)
    image.putalpha(128)
    image.save(tmp_path / "a.tif")
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.tif", exif=upright)
    for name in ("a.tif", "turned.tif"):
        np.testing.assert_array_equal(read_picture(tmp_path / name), PICTURE)


JPEG_KINDS = [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}]


def jpeg(path, options):
    picture = noise_picture(Size(64, 64), 0).copy()
    picture[48:] = 0  # which optimized tables code as a run of zeros
    Image.fromarray(picture).save(path, **options)
    return path.read_bytes()


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("end", [b"\xff\xd9", bytes(3000)], ids=["end marker", "zeros"])
def test_a_jpeg_that_decoders_would_fill_in_is_named(tmp_path, options, end):
    data = jpeg(path := tmp_path / "cut.jpg", options)
    path.write_bytes(data[: len(data) * 9 // 10] + end)
    with pytest.raises(Refused, match=r"cut\.jpg. is cut off"):
        read_picture(path)


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("end", [b"", bytes(3000), b"a phone's video"], ids=["plain", "zeros", "trailer"])
def test_a_whole_jpeg_is_read_whatever_follows_it(tmp_path, options, end):
    data = jpeg(path := tmp_path / "whole.jpg", options)
    wanted = cv2.imread(str(path))[..., ::-1]
    path.write_bytes(data + end)
    np.testing.assert_array_equal(read_picture(path), wanted)


def test_photos_that_cannot_be_read_are_counted(tmp_path):
    for name in ("a.HEIC", "b.heic", "c.dng", "notes.txt"):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(Refused, match=r"(?s)has no pictures.*2 HEIC and 1 DNG files"):
        find_pictures(tmp_path)
    (warning,) = passed_over(write_pictures(tmp_path, 1))
    assert "2 HEIC and 1 DNG files" in warning and "convert them" in warning


def test_a_run_does_not_find_its_own_files(run_config, tmp_path):
    wanted = find_pictures(write_pictures(tmp_path / "set", 3))
    (tmp_path / "set/manifest.json").write_text('{"files": ["000.png"]}')
    (tmp_path / "photo.heic").write_bytes(b"")
    write_pictures(tmp_path / "other.failed", 1)
    for _ in range(2):
        assert (
            run_config(small_net(), '[preprocess]\ncolor = "rgb"\n[calibration]\nimages = "."\n').status == 0
        )
    assert list((tmp_path / "out").rglob("*.png"))
    assert find_pictures(tmp_path) == wanted
    assert "1 HEIC file " in (tmp_path / "out/manifest.json").read_text()


def test_linked_folders_are_followed_once_and_never_upwards(tmp_path):
    own = find_pictures(write_pictures(tmp_path / "set/val/day2", 2))
    write_pictures(tmp_path / "set/train", 1)
    write_pictures(tmp_path / "disk/night", 1)
    links = {"set/val/a_latest": "set/val/day2", "set/val/night": "disk/night", "set/val/up": "set"}
    links |= {
        "disk/night/back": "set/val",
        "disk/night/self": "disk/night/self",
        "set/val/twice": "disk/night",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert find_pictures(tmp_path / "set/val") == [*own, tmp_path / "set/val/night/000.png"]


def test_drawings_are_passed_over_in_folders_and_lists(tmp_path):
    (picture,) = find_pictures(write_pictures(tmp_path, 1))
    (tmp_path / "000.try.png").write_bytes(picture.read_bytes())
    (tmp_path / "list.txt").write_text("000.png\n000.try.png")
    assert find_pictures(tmp_path) == find_pictures(tmp_path / "list.txt") == [picture]
    picture.unlink()
    with pytest.raises(Refused, match="prep's own drawings"):
        find_pictures(tmp_path)


@pytest.mark.parametrize("place", ["clip.MP4", ""])
def test_a_video_is_called_a_video(tmp_path, place):
    (tmp_path / "clip.MP4").write_bytes(b"\xff")
    with pytest.raises(Refused, match=r'clip\.MP4" is a video.*ffmpeg'):
        find_pictures(tmp_path / place)
