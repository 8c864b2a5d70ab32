"""The solver of `prep init --example`, on tensors that are made here with OpenCV and Pillow, as users make them."""

import pickle

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from pipeline.commands.init.example.solve import solve
from pipeline.errors import Refused
from pipeline.portable.fit import Size

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
OPENCV = {
    "linear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}


def scene(height=180, width=260, seed=0):
    """Has detail at every scale and related channels, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(side, side, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
        * side**-0.3
        for side in (4, 9, 20, 50, 140)
    ]
    values = sum(layers)
    values = values + 2 * values.mean(axis=2, keepdims=True)
    return (120 + 50 * values / values.std()).clip(0, 255).astype(np.uint8)


PHOTO = scene()


def resize(picture, height, width, how="linear"):
    if how in OPENCV:
        return cv2.resize(picture, (width, height), interpolation=OPENCV[how])
    return np.array(Image.fromarray(picture).resize((width, height), how))


def letterbox(picture, height, width, pad, how="linear", *, centred=False, whole=int):
    ratio = min(height / picture.shape[0], width / picture.shape[1])
    rows, columns = (
        min(most, whole(side * ratio)) for side, most in zip(picture.shape, (height, width), strict=False)
    )
    top, left = ((height - rows) // 2, (width - columns) // 2) if centred else (0, 0)
    padded = np.full((height, width, *picture.shape[2:]), pad, np.float64)
    padded[top : top + rows, left : left + columns] = resize(picture, rows, columns, how)
    return padded


def resize_and_crop(picture, height, width, fraction, how=Image.BILINEAR):
    """Does what torchvision's Resize and CenterCrop do."""
    ratio = max(round(height / fraction) / picture.shape[0], round(width / fraction) / picture.shape[1])
    rows, columns = (int(side * ratio + 1e-6) for side in picture.shape[:2])
    top, left = round((rows - height) / 2), round((columns - width) / 2)
    return resize(picture, rows, columns, how)[top : top + height, left : left + width]


def nchw(values):
    return np.atleast_3d(values).transpose(2, 0, 1)[None].astype(np.float32)


@pytest.fixture
def solved(tmp_path):
    def run(tensor, photo=PHOTO, layout="nchw", channels=3):
        Image.fromarray(photo).save(tmp_path / "photo.png", compress_level=0)
        np.save(tmp_path / "input.npy", tensor)
        return solve(tmp_path / "photo.png", tmp_path / "input.npy", layout, channels)

    return run


def test_yolox_is_solved_exactly(solved):
    found = solved(nchw(letterbox(PHOTO[..., ::-1], 96, 128, 114)))
    assert list(found.keys.items()) == [
        ("color", "bgr"),
        ("divide_by", 1),
        ("mean", 0),
        ("std", 1),
        ("fit", "letterbox"),
        ("pad", 114),
        ("interpolation", "linear"),
    ]
    assert (found.size, found.open_keys, found.error, found.warnings) == (Size(96, 128), (), 0, ())


def test_torchvision_gets_its_round_numbers_and_a_word_on_the_resizing(solved):
    photo = scene(500, 667)
    found = solved(nchw((resize_and_crop(photo, 224, 224, 224 / 256) / 255 - MEAN) / STD), photo)
    assert found.keys == {
        "color": "rgb",
        "divide_by": 255,
        "mean": MEAN,
        "std": STD,
        "fit": "crop",
        "crop_fraction": 0.875,
        "interpolation": "area",
    }
    (warning,) = found.warnings
    assert "Pillow" in warning and f"{found.error:.1f} grey levels" in warning and found.open_keys == ()


@pytest.mark.parametrize(
    ("divide_by", "mean", "std"),
    [(1, 127.5, 128), (1, [104, 117, 123], 1), (255, [0.408, 0.447, 0.47], [0.289, 0.274, 0.278])],
)
def test_numbers_near_the_usual_ones_are_kept_as_they_were_typed(solved, divide_by, mean, std):
    keys = solved(nchw((resize(PHOTO, 64, 64) / divide_by - mean) / std)).keys
    assert (keys["divide_by"], keys["mean"], keys["std"]) == (divide_by, mean, std)


@pytest.mark.parametrize("seed", range(30))
def test_random_recipes_are_found(solved, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    height, width = pick((64, 64), (96, 128), (112, 112), (128, 64), (48, 160))
    proportions = width / height * pick(0.6, 0.75, 1.3, 1.7)
    rows = int(rng.integers(70, 260))
    photo = scene(rows, round(rows * proportions), seed)
    color, fit = pick("rgb", "bgr", "gray"), pick("stretch", "crop", "letterbox", "letterbox-center")
    how = pick(*OPENCV, Image.BILINEAR, Image.BICUBIC, Image.LANCZOS)
    channels, pad, fraction = 1 if color == "gray" else 3, int(rng.integers(256)), rng.uniform(0.4, 1)
    mean, std = rng.uniform(-20, 160, channels), rng.uniform(0.5, 90, channels)

    pixels = {
        "rgb": photo,
        "bgr": photo[..., ::-1].copy(),
        "gray": np.array(Image.fromarray(photo).convert("L")),
    }[color]
    if fit == "stretch":
        pixels = resize(pixels, height, width, how)
    elif fit == "crop":
        pixels = resize_and_crop(pixels, height, width, fraction, how)
    else:
        whole = pick(int, round, lambda side: int(np.ceil(side)))
        pixels = letterbox(pixels, height, width, pad, how, centred=fit != "letterbox", whole=whole)
    values = (np.atleast_3d(pixels) - mean) / std
    tensor = pick(values, values[None], nchw(values), nchw(values)[0]).astype(pick("f2", "f4", "f8"))

    found = solved(tensor, photo, pick("nchw", "nhwc"), channels)
    keys = found.keys
    assert (found.size, keys["color"], keys["fit"]) == (Size(height, width), color, fit)
    ends = np.array([[0], [255]])
    assert np.abs((ends / keys["divide_by"] - keys["mean"]) / keys["std"] * std + mean - ends).max() < 0.5
    assert keys.get("pad") == (pad if fit.startswith("letterbox") else None)
    assert keys.get("crop_fraction") == (pytest.approx(fraction, abs=0.012) if fit == "crop" else None)
    assert set(found.open_keys) <= {"interpolation"}
    if how in OPENCV and not found.open_keys:
        assert keys["interpolation"] == how
    assert found.error < 1 or found.warnings


@pytest.mark.parametrize("how", OPENCV)
def test_a_crop_before_the_resize_is_exact_with_each_interpolation(solved, how):
    found = solved(resize(PHOTO[18:162, 58:202], 64, 64, how)[None], layout="nhwc")  # in uint8
    assert (found.keys["crop_fraction"], found.keys["interpolation"]) == (0.8, how)
    assert (found.error, found.open_keys) == (0, ())


def test_code_that_prep_cannot_repeat_is_solved_on_blurred_copies(solved):
    """CenterNet warps the photo, which puts it between pixels."""
    photo = scene(333, 500)
    scale = 160 / 500
    warped = cv2.warpAffine(photo, np.array([[scale, 0, 0], [0, scale, 80 - scale * 333 / 2]]), (160, 160))
    found = solved(nchw((warped / 255 - MEAN) / STD), photo)
    assert [found.keys[key] for key in ("mean", "std", "fit", "pad")] == [MEAN, STD, "letterbox-center", 0]
    assert found.open_keys == ("interpolation",) and "pixels from where prep does" in found.warnings[0]


def test_what_the_photo_cannot_show_stays_open(solved):
    assert solved(nchw(resize(PHOTO, 54, 78))).open_keys == ("fit",)
    assert solved(nchw(PHOTO)).open_keys == ("fit", "interpolation")
    grey = np.repeat(PHOTO[..., :1], 3, axis=2)
    assert solved(nchw(resize(grey, 64, 64) / 255), grey).open_keys == ("color",)
    sepia = (grey * [1, 0.8, 0.6]).round().astype(np.uint8)
    assert solved(nchw(resize(sepia.astype(np.float32), 64, 64)), sepia).open_keys[:3] == (
        "color",
        "divide_by",
        "mean",
    )


def test_padding_after_normalising_is_a_grey_only_with_one_mean(solved):
    found = solved(nchw((letterbox(PHOTO, 96, 96, 127.5) - 127.5) / 127.5))
    assert found.keys["pad"] in (127, 128) and not (found.open_keys or found.warnings)
    found = solved(nchw((letterbox(PHOTO, 96, 96, np.multiply(MEAN, 255)) / 255 - MEAN) / STD))
    assert (found.keys["mean"], found.keys["pad"], found.open_keys) == (MEAN, 114, ("pad",))
    assert "zeros after it normalises" in found.warnings[0] and "124, 116 and 104" in found.warnings[0]


def test_padding_with_the_photos_edge_stays_open(solved):
    found = solved(nchw(cv2.copyMakeBorder(resize(PHOTO, 66, 96), 15, 15, 0, 0, cv2.BORDER_REPLICATE)))
    assert (found.keys["fit"], found.open_keys) == ("letterbox-center", ("pad",))
    assert "values that vary" in found.warnings[0]


SMALL = resize(PHOTO, 96, 96)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (resize(scene(seed=1), 96, 96), "no keys .* The nearest is .* grey levels off"),
        (np.rot90(SMALL), "turned a quarter to the left"),
        (SMALL[:, ::-1], "mirrored"),
        (255 - SMALL, "inverts"),
        ((SMALL / 255) ** 2.2, "a curve"),
        ((SMALL / 255) ** 0.8, "a curve"),
        (cv2.cvtColor(SMALL, cv2.COLOR_RGB2YUV), "mixes"),
        (np.repeat(cv2.cvtColor(SMALL, cv2.COLOR_RGB2GRAY)[..., None], 3, axis=2), "mixes"),
        (cv2.cvtColor(SMALL, cv2.COLOR_BGR2GRAY), "makes grey in another way"),
        ((SMALL - SMALL.mean()) / SMALL.std(), "its own mean"),
        (resize(PHOTO, 110, 110)[7:-7, 7:-7], "stretched and then cropped"),
        (resize(PHOTO[:, :180], 96, 96), "The nearest is"),
        (resize(PHOTO[:, 32:212], 96, 96), "no preprocess.fit puts it. The nearest is .* 4.3 pixels off"),
        (letterbox(PHOTO[::-1], 96, 96, 0)[::-1], "The nearest is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_prep_cannot_do_is_refused(solved, values, said):
    with pytest.raises(Refused, match=f"^--example: .*{said}"):
        solved(nchw(values), channels=np.atleast_3d(values).shape[2])


def test_scaling_by_the_pictures_own_range_is_refused(solved):
    dull = PHOTO // 2 + 30
    pixels = resize(dull, 64, 64).astype(float)
    with pytest.raises(Refused, match="its own darkest and brightest pixels"):
        solved(nchw((pixels - pixels.min()) / np.ptp(pixels)), dull)
    with pytest.raises(Refused, match="its own brightest pixel"):
        solved(nchw((pixels / pixels.max() - MEAN) / STD), dull)


def test_a_photo_that_shows_too_little_is_refused(solved):
    ramp = np.broadcast_to(np.arange(240, dtype=np.uint8)[:, None], (180, 240, 3)).copy()
    for photo in (ramp, PHOTO // 32 + 100):
        with pytest.raises(Refused, match="too little contrast or detail"):
            solved(nchw(resize(photo, 64, 64)), photo)
    with pytest.raises(Refused, match="too little contrast or detail"):
        solved(nchw(SMALL), np.zeros_like(PHOTO))


def test_code_that_ignores_the_exif_orientation_is_told_so(tmp_path):
    photo, tensor, exif = tmp_path / "photo.jpg", tmp_path / "input.npy", Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PHOTO).save(photo, exif=exif)
    with Image.open(photo) as image:
        np.save(tensor, np.array(ImageOps.exif_transpose(image).resize((64, 64))))
        assert solve(photo, tensor, "nhwc", 3).keys["fit"] == "stretch"
        np.save(tensor, np.array(image.resize((64, 64))))
    with pytest.raises(Refused, match="EXIF orientation"):
        solve(photo, tensor, "nhwc", 3)


@pytest.mark.parametrize(
    ("tensor", "said"),
    [
        (np.array([{"x": 1}]), "not a .npy file of plain numbers"),
        (np.zeros((1, 3, 32, 32), bool), "holds bool"),
        (np.zeros((4, 3, 32, 32)), "holds a batch"),
        (np.zeros((1, 1000)), "1x1000, and the model takes a picture with three channels"),
        (np.zeros(()), "a single number"),
        (np.zeros((0, 3, 32, 32)), "0x3x32x32"),
        (np.zeros((3, 4, 4)), "too small"),
        (np.full((3, 32, 32), np.nan), "NaN"),
        (np.zeros((3, 32, 32)), "the same value everywhere"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tensor_that_is_no_picture_is_refused(solved, tensor, said):
    with pytest.raises(Refused, match=f"^--example: .*input.npy.*{said}"):
        solved(tensor)


def test_other_files_are_refused_and_no_pickle_is_loaded(solved, tmp_path):
    class Trace:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    solved(nchw(SMALL))
    photo, tensor = tmp_path / "photo.png", tmp_path / "input.npy"
    with pytest.raises(Refused, match="The photo comes first"):
        solve(tensor, photo, "nchw", 3)
    np.savez(tmp_path / "input.npz", x=SMALL)
    for data in (
        b"",
        tensor.read_bytes()[:999],
        (tmp_path / "input.npz").read_bytes(),
        pickle.dumps(Trace()),
    ):
        tensor.write_bytes(data)
        with pytest.raises(Refused, match=r"np\.save"):
            solve(photo, tensor, "nchw", 3)
    assert not (tmp_path / "loaded").exists()
