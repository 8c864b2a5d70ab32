"""Writes the folders of the three Khadas toolkits."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from pipeline import progress
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.output.routes import refusing_routes
from pipeline.pictures.calibration.write import write_frame
from pipeline.pictures.files import encode, read_picture
from pipeline.pictures.preprocessing import Preprocessing, to_images
from pipeline.targets.acuity import dialects
from pipeline.targets.acuity.conversion import Conversion, describe, reverses
from pipeline.targets.acuity.nodes import node_list
from pipeline.targets.acuity.standalone import write_ranges

_NO_LAYOUT_FLAG = (
    "camera.layout: the legacy and KSNN converters have no flag for an NHWC input, and Acuity scrambles the"
    " calibration pictures unless it is told, so their scripts refuse to run; use pegasus/convert.sh, or set"
    ' camera.layout = "nchw"'
)


def write_scripts(folder: Path, manifest: Manifest) -> list[str]:
    """Writes legacy/, pegasus/ and ksnn/, and gives warnings for the user."""
    conversion = describe(manifest)
    if conversion.tuned or conversion.hybrid:
        _write_range_tool(folder, conversion)
    warnings = []
    folders = {"pegasus": dialects.pegasus(conversion)}
    if refusing := refusing_routes(manifest):
        warnings.append(_NO_LAYOUT_FLAG)
        folders |= dict.fromkeys(refusing, dialects.refusing(_NO_LAYOUT_FLAG))
    else:
        arrays = conversion.files[0].endswith(".npy")
        folders["legacy"] = dialects.legacy(
            conversion, _write_unbatched(folder, conversion) if arrays else paths.DATASET
        )
        if manifest.ksnn:
            own = replace(conversion, files=manifest.ksnn.pictures)
            folders["ksnn"] = dialects.ksnn(own, paths.KSNN_MODEL, paths.KSNN_DATASET)
        else:
            in_order = _write_reversed(folder, conversion) if conversion.reverse else paths.DATASET
            folders["ksnn"] = dialects.ksnn(conversion, paths.MODEL, in_order)
    for name, files in folders.items():
        (folder / name).mkdir(exist_ok=True)
        for file, text in files.items():
            (folder / name / file).write_text(text, encoding="ascii", newline="\n")
        (folder / name / "convert.sh").chmod(0o755)
    return warnings


def _write_range_tool(folder: Path, conversion: Conversion) -> None:
    shutil.copyfile(write_ranges.__file__, folder / paths.WRITE_RANGES)
    nodes = node_list(onnx.load(folder / conversion.model))
    (folder / paths.NODES).write_text("[\n" + ",\n".join(map(json.dumps, nodes)) + "\n]\n", encoding="ascii")


def write_ksnn_pictures(
    folder: Path, frames: Sequence[np.ndarray], preprocessing: Preprocessing
) -> tuple[str, ...]:
    """In the input's channel order, since KSNN cannot be told to reverse them. Gives the lines of their list."""
    listing = folder / paths.KSNN_DATASET
    listing.parent.mkdir(parents=True)
    reverse = reverses(preprocessing)
    names = tuple(
        write_frame(listing.parent, number, frame[..., ::-1] if reverse else frame, preprocessing)
        for number, frame in enumerate(frames)
    )
    listing.write_text("".join(f"{name}\n" for name in names))
    return names


def _write_reversed(folder: Path, conversion: Conversion) -> str:
    """Copies of the pictures that decode to BGR, for the toolkit that cannot be told to reverse them."""
    source, copies = _copy_list(folder, "ksnn")
    for name in progress.track(conversion.files, "Writing BGR pictures for KSNN"):
        (copies / name).write_bytes(encode(read_picture(source / name)[..., ::-1]))
    return paths.KSNN_DATASET


def _write_unbatched(folder: Path, conversion: Conversion) -> str:
    """Copies of the arrays as height x width x channels, which the vendor's own script makes for any layout."""
    source, copies = _copy_list(folder, "legacy")
    for name in progress.track(conversion.files, "Writing arrays for the legacy toolkit"):
        np.save(copies / name, np.ascontiguousarray(to_images(np.load(source / name), conversion.layout)[0]))
    return f"legacy/{paths.DATASET}"


def _copy_list(folder: Path, dialect: str) -> tuple[Path, Path]:
    """Gives a dialect its own dataset.txt. Returns the folders of the calibration files and of their copies."""
    original, copy = folder / paths.DATASET, folder / dialect / paths.DATASET
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(original, copy)
    return original.parent, copy.parent
