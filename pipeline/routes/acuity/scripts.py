"""The routes through the three toolkits that are builds of Acuity, each of which gets a folder with a script."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from pipeline import progress
from pipeline.calibration.write import write_frame
from pipeline.output import paths
from pipeline.output.manifest import KsnnRecord, Manifest, RouteRecord
from pipeline.pictures.files import encode, read_picture
from pipeline.portable.preprocessing import Preprocessing, to_images
from pipeline.routes.acuity import dialects
from pipeline.routes.acuity.conversion import Conversion, describe, reverses
from pipeline.routes.acuity.nodes import node_list
from pipeline.routes.acuity.standalone import write_ranges
from pipeline.routes.route import Job, Route
from pipeline.routes.script import SCRIPT, write_script_folder
from pipeline.targets.chips import Quantization


def _pegasus(job: Job, manifest: Manifest) -> Manifest:
    conversion = describe(manifest)
    _write_range_tool(job.folder, conversion)
    return _written(job.folder, "pegasus", dialects.pegasus(conversion), manifest)


def _legacy(job: Job, manifest: Manifest) -> Manifest:
    conversion = describe(manifest)
    _write_range_tool(job.folder, conversion)
    are_arrays = conversion.files[0].endswith(".npy")
    dataset = _write_unbatched(job.folder, conversion) if are_arrays else paths.DATASET
    return _written(job.folder, "legacy", dialects.legacy(conversion, dataset), manifest)


def _ksnn(job: Job, manifest: Manifest) -> Manifest:
    """KSNN takes no ranges, so it converts its own variant if there is one, and else the plain model."""
    folder, conversion, accuracy = job.folder, describe(manifest), manifest.accuracy
    assert accuracy and manifest.preprocessing
    if own := job.quantized.without_ranges:
        model, dataset = paths.KSNN_MODEL, paths.KSNN_DATASET
        pictures = _write_ksnn_pictures(folder, own.variant.frames, manifest.preprocessing)
        (folder / model).write_bytes(own.variant.model.SerializeToString())
        (folder / paths.KSNN_SIMULATION).write_bytes(own.sim.SerializeToString())
        conversion = replace(conversion, files=pictures)
        manifest = replace(manifest, ksnn=KsnnRecord(pictures, own.encodings))
    else:
        model, dataset = (
            paths.MODEL,
            _write_reversed(folder, conversion) if conversion.reverse else paths.DATASET,
        )
    record = RouteRecord(model, None, accuracy.tuned_without_ranges or accuracy.plain)
    return _written(folder, "ksnn", dialects.ksnn(conversion, model, dataset), manifest, record)


def _lacks_layout_flag(preprocessing: Preprocessing, _: Quantization) -> str | None:
    """Acuity scrambles NHWC calibration pictures unless it is told their layout, and only pegasus can tell it."""
    is_nhwc = preprocessing.layout == "nhwc" and preprocessing.apply != "host"
    return "its converter takes no NHWC input" if is_nhwc else None


def _route(name: str, write: Callable[[Job, Manifest], Manifest]) -> Route:
    start = "ACUITY_PATH=/path/to/acuity-toolkit/bin bash"
    return Route(write, "Convert it with {vendor}'s toolkit", lambda out: [start, out / name / SCRIPT])


PEGASUS = replace(_route("pegasus", _pegasus), takes_int16_layers=True)
LEGACY = replace(_route("legacy", _legacy), obstacle=_lacks_layout_flag)
KSNN = replace(_route("ksnn", _ksnn), obstacle=_lacks_layout_flag, takes_ranges=False)


def _written(
    folder: Path, name: str, files: dict[str, str], manifest: Manifest, record: RouteRecord | None = None
) -> Manifest:
    """Writes a route's folder, and lists it in the manifest. By default it converts the variant with ranges."""
    write_script_folder(folder / name, files)
    assert manifest.accuracy
    return replace(manifest, routes=manifest.routes | {name: record or manifest.accuracy.with_ranges})


def _write_range_tool(folder: Path, conversion: Conversion) -> None:
    if not (conversion.ranges or conversion.int16_layers) or (folder / paths.NODES).exists():
        return
    shutil.copyfile(write_ranges.__file__, folder / paths.WRITE_RANGES)
    nodes = node_list(onnx.load(folder / conversion.model))
    (folder / paths.NODES).write_text("[\n" + ",\n".join(map(json.dumps, nodes)) + "\n]\n", encoding="ascii")


def _write_ksnn_pictures(
    folder: Path, frames: Sequence[np.ndarray], preprocessing: Preprocessing
) -> tuple[str, ...]:
    """Writes them in the input's channel order, which KSNN cannot be told. Returns the lines of their list."""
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
    """Writes copies of the pictures that decode to BGR, for the toolkit that cannot be told to reverse them."""
    source, copies = _copy_list(folder, "ksnn")
    for name in progress.track(conversion.files, "Writing BGR pictures for KSNN"):
        (copies / name).write_bytes(encode(read_picture(source / name)[..., ::-1]))
    return paths.KSNN_DATASET


def _write_unbatched(folder: Path, conversion: Conversion) -> str:
    """Writes copies of the arrays as height x width x channels, as the vendor's own script does for any layout."""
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
