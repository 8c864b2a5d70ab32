"""The NPU's tensors: their sizes, input0.bin, and dumps for `prep board compare`."""

import os
import struct
import sys

import model
import numpy as np

# The header of the .nb files that Khadas's toolkits write. It is undocumented, and was worked out from files.
NB_VERSIONS = (0x1000B, 0x1000C, 0x1000E, 0x1000F)
NB_COUNTS, NB_INPUT_TABLE = 84, 376


def check_sizes(wanted: tuple, sizes_of_dim: list) -> None:
    """`wanted` is a name and an ONNX shape. The board lists it in reverse, and may add axes of length 1."""
    name, shape = wanted
    if [*shape[::-1], *[1] * len(sizes_of_dim)] != [*sizes_of_dim, *[1] * len(shape)]:
        should, has = (",".join(map(str, sizes)) for sizes in (shape[::-1], sizes_of_dim))
        raise ValueError(
            f'"{name}" should have sizes_of_dim:{should} and the .nb has {has}; run `prep board dims` on it'
        )


def check_header(nb: str) -> None:
    """Checks what KSNN does not report: the input's sizes and the number of outputs."""
    with open(nb, "rb") as file:
        contents = file.read()
    try:
        magic, version = struct.unpack_from("<4sI", contents)
        if magic != b"VPMN":
            raise ValueError(f"{nb} is not a .nb file")
        if version not in NB_VERSIONS:
            print(
                f"{nb} has the unknown format {version:#x}, so its input's sizes are not checked",
                file=sys.stderr,
            )
            return
        counts = struct.unpack_from("<2I", contents, NB_COUNTS)
        dim_count, *sizes = struct.unpack_from(
            "<7I", contents, *struct.unpack_from("<I", contents, NB_INPUT_TABLE)
        )
    except struct.error:
        raise ValueError(f"{nb} is not a .nb file, or is cut off") from None
    for side, has, should in (("inputs", counts[0], 1), ("outputs", counts[1], len(model.OUTPUTS))):
        if has != should:
            raise ValueError(
                f"the .nb has {has} {side} and should have {should}; run `prep board dims` on it"
            )
    check_sizes(model.INPUT, sizes[:dim_count])


def read_input(path: str) -> np.ndarray:
    """The float32 tensor that input0.bin stands for."""
    if model.INPUT0 is None:
        raise ValueError(f"{path}: this model was prepared without [calibration], so it has no input0.bin")
    dtype, scale, zero_point = model.INPUT0
    has, should = os.path.getsize(path), np.prod(model.INPUT[1]) * np.dtype(dtype).itemsize
    if has != should:
        raise ValueError(f"{path} has {has} bytes and the input has {should}")
    stored = np.fromfile(path, dtype).reshape(model.INPUT[1])
    return (stored.astype(np.float32) - np.float32(zero_point)) * np.float32(scale)


def dump(folder: str, outputs: list) -> None:
    """Writes FOLDER/output<index>_<sizes_of_dim>.txt, one value a line."""
    os.makedirs(folder, exist_ok=True)
    for index, output in enumerate(outputs):
        name = "_".join([f"output{index}", *map(str, output.shape[::-1])]) + ".txt"
        with open(os.path.join(folder, name), "w") as file:
            file.writelines(f"{value:.9g}\n" for value in output.ravel().tolist())
