"""The usual mistakes in filling the input, each as the bytes that it would hand to the NPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.board.reference import Case
from pipeline.portable.preprocessing import from_images, to_images

InputCause = Literal["channels-swapped", "interleaved-input", "input-scale", "input-truncated"]

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NNSDK_BYTES = 1960  # all that nnsdk 1.9.4 copies of a BINARY_RAW_DATA input


@dataclass(frozen=True)
class Mistake:
    cause: InputCause
    finding: str
    fix: str
    stored: np.ndarray


def mistakes(case: Case) -> list[Mistake]:
    """Each that changes the bytes. Of two that give the same bytes, the likelier one stays.

    A cut stays beside a wrong scale that leaves the input as empty, since neither is the likelier.
    """
    return _distinct(case, *_swaps(case), *_layouts(case), *_scales(case)) + _distinct(case, *_cuts(case))


def _distinct(case: Case, *candidates: Mistake) -> list[Mistake]:
    seen = {case.stored.tobytes()}
    distinct = []
    for mistake in candidates:
        if (data := mistake.stored.tobytes()) not in seen:
            seen.add(data)
            distinct.append(mistake)
    return distinct


def _swaps(case: Case) -> Iterator[Mistake]:
    preprocessing = case.preprocessing
    wanted = preprocessing.input_color.upper()
    if wanted == "GRAY":
        return
    finding = f"The input had its channels as {wanted[::-1]}, and the model takes {wanted}."
    fix = f"Hand over {wanted}. OpenCV reads BGR, and KSNN 1.4's `reorder` swaps nothing; check nnsdk's `modelType`."
    early = case.encoding.quantize(preprocessing.to_input(case.frame[..., ::-1]))
    yield Mistake("channels-swapped", finding, fix, early)
    late = np.flip(case.stored, preprocessing.layout.index("c"))  # after each channel's own mean was taken
    yield Mistake("channels-swapped", finding, fix, late)


def _layouts(case: Case) -> Iterator[Mistake]:
    layout = case.preprocessing.layout
    if layout == "nchw":
        other, finding = "nhwc", "The input was interleaved (HWC), and the model takes planes (CHW)."
        fix = 'Copy plane by plane (`transpose(2, 0, 1)`), or set camera.layout = "nhwc" and run prep again.'
    else:
        other, finding = "nchw", "The input was in planes (CHW), and the model takes it interleaved (HWC)."
        fix = "Copy the frame as it is, without a transpose."

    def written_as(stored: np.ndarray, order: str) -> np.ndarray:
        return stored.transpose([layout.index(letter) for letter in order]).reshape(stored.shape)

    yield Mistake("interleaved-input", finding, fix, written_as(case.stored, other))
    for swap in _swaps(case):
        both = f"{finding} {swap.finding}", f"{fix} {swap.fix}"
        yield Mistake("interleaved-input", *both, written_as(swap.stored, other))
    for order in ("nwhc", "ncwh"):
        yield Mistake(
            "interleaved-input",
            f"The input was transposed to {order[1:].upper()}, and the model takes {layout[1:].upper()}.",
            "Remove the transpose: sizes_of_dim lists the axes in reverse, but the bytes keep the model's "
            "order.",
            written_as(case.stored, order),
        )


def _scales(case: Case) -> Iterator[Mistake]:
    preprocessing, encoding = case.preprocessing, case.encoding
    right = to_images(preprocessing.to_input(case.frame), preprocessing.layout)
    frame = case.frame[..., ::-1] if preprocessing.input_color == "bgr" else case.frame
    pixels = np.broadcast_to(frame, right.shape).astype(np.float32)
    channels = pixels.shape[-1]
    values = {
        "was all but empty: divided by 255 once too often, or never filled": right / 255,
        "held the pixels divided by 255": pixels / 255,
        "held the pixels, 0 to 255, without their normalisation": pixels,
        "was multiplied by 255": right * 255,
        "was scaled to -1..1": pixels / 127.5 - 1,
        "had ImageNet's mean and std applied": (pixels / 255 - _IMAGENET_MEAN[:channels])
        / _IMAGENET_STD[:channels],
        "had 128 taken off each pixel": pixels - 128,
        "was half as large as it should be": right / 2,
        "was twice as large as it should be": right * 2,
        "was normalised once too often": preprocessing.normalise(right[..., : len(preprocessing.mean)])
        if channels == len(preprocessing.mean)
        else right,
    }
    if preprocessing.apply != "graph":
        values["did not have its mean taken off"] = pixels / preprocessing.divide_by / preprocessing.std
        values["was not divided by its std"] = pixels / preprocessing.divide_by - preprocessing.mean

    def tensor(images: np.ndarray) -> np.ndarray:
        return from_images(images, preprocessing.layout)

    def cast(images: np.ndarray) -> np.ndarray:
        return tensor(images).astype(np.int64).astype(encoding.dtype)

    stored = {finding: encoding.quantize(tensor(images)) for finding, images in values.items()}
    floats = np.frombuffer(tensor(right).tobytes(), encoding.dtype, right.size).reshape(case.stored.shape)
    stored |= {
        f"held the pixels as they are, as if they were quantized {encoding.dtype}": cast(pixels),
        f"was cast to {encoding.dtype}, not quantized": cast(right),
        "held the bytes of float32 values": floats,
        "was quantized without its zero point": cast(np.rint(right / encoding.scale)),
    }
    if case.stored.itemsize == 1:
        flipped = (case.stored.view(np.uint8) ^ 0x80).view(encoding.dtype)
        stored["was off by 128, as between int8 and uint8"] = flipped
    fix = _right_scale(case)
    for finding, data in stored.items():
        yield Mistake("input-scale", f"The input {finding}.", fix, data)


def _cuts(case: Case) -> Iterator[Mistake]:
    """The start of the input arrives, and the rest is zero bytes."""
    stored = case.stored
    plane = stored.size // case.preprocessing.input_channels
    quarter = stored.size // 4 * stored.itemsize
    counted = "as when a length counts elements and not bytes"
    lengths = [
        (_NNSDK_BYTES, "as with BINARY_RAW_DATA in nnsdk 1.9.4"),
        (stored.size, counted),
        (plane * stored.itemsize, "as when a length is that of one plane, height x width"),
        (plane, f"{counted}, and those of one plane only"),
        (quarter, f"{counted} of float32"),
    ]
    fix = (
        f"Hand over all {stored.size:,} values, and check each length that you copy by. Do not use nnsdk's "
        f"BINARY_RAW_DATA, which in 1.9.4 keeps {_NNSDK_BYTES:,} bytes and reports success. Use "
        "QTENSOR_RAW_DATA with the levels as float32, prep's own host code, or `make -C c NPU=openvx`, which "
        "does without nnsdk."
    )

    def cut(length: int, rest: int = 0) -> np.ndarray:
        data = stored.copy()
        data.reshape(-1)[length // stored.itemsize :] = rest
        return data

    def finding(length: int, why: str) -> str:
        return f"The input was cut short after {length:,} of its {stored.nbytes:,} bytes, {why}."

    for length, why in lengths:
        yield Mistake("input-truncated", finding(length, why), fix, cut(length))
    # Zeros in a buffer of real values become the zero point.
    real = cut(quarter, case.encoding.zero_point)
    yield Mistake("input-truncated", finding(*lengths[-1]), fix, real)
    empty = "The input was all zero bytes, or nearly: never set, or cut short as by nnsdk 1.9.4."
    yield Mistake("input-truncated", empty, fix, cut(0))


def _right_scale(case: Case) -> str:
    preprocessing, encoding = case.preprocessing, case.encoding
    quantize = f"store round(x / {encoding.scale:g}) + {encoding.zero_point} as {encoding.dtype}"
    if preprocessing.apply != "graph":
        mean, std = (
            ", ".join(f"{n:g}" for n in numbers) for numbers in (preprocessing.mean, preprocessing.std)
        )
        return f"Compute x = (pixel / {preprocessing.divide_by:g} - [{mean}]) / [{std}], and {quantize}."
    if (encoding.dtype, encoding.scale, encoding.zero_point) == ("uint8", 1, 0):
        return "Copy the pixels as they are, one byte each, 0 to 255: the model normalises them itself."
    return f"The model normalises the pixels itself. Take each pixel x, 0 to 255, and {quantize}."
