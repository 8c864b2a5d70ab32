"""Turns config sections into what the stages take, once the model is known."""

import numpy as np

from pipeline.config.schema import CameraSection, Config, EditSection, PreprocessSection
from pipeline.errors import Refused, quoted
from pipeline.pictures.fit import Fit, Size
from pipeline.pictures.preprocessing import Layout, Preprocessing
from pipeline.stages.edit import AttributeEdit, ConstantEdit, Edit


def edits(config: Config) -> list[Edit]:
    return [_edit(section, f"edit[{number}]") for number, section in enumerate(config.edit, 1)]


def _edit(section: EditSection, key: str) -> Edit:
    if section.constant is None:
        return AttributeEdit(str(section.node), str(section.attribute), section.value)
    if section.file is None:
        try:
            return ConstantEdit(section.constant, np.array(section.value), section.dtype)
        except ValueError:
            raise Refused(f"{key}.value: its rows differ in length; give a rectangular list") from None
    try:
        value = np.lib.format.open_memmap(section.file, mode="r")  # so that a false header allocates nothing
    except (OSError, ValueError) as error:
        raise Refused(
            f"{key}.file: {quoted(section.file)} cannot be read ({error}); give a .npy file from numpy.save"
        ) from None
    return ConstantEdit(section.constant, np.array(value), section.dtype)


def fit(section: PreprocessSection | None) -> Fit:
    if section is None:
        return Fit()
    pad = section.pad if section.fit.startswith("letterbox") else 0
    return Fit(section.fit, pad, section.crop_fraction if section.fit == "crop" else 1, section.interpolation)


def preprocessing(
    section: PreprocessSection, camera: CameraSection, network: Size, layout: Layout, batch: int
) -> Preprocessing:
    """A grey network keeps its one channel unless camera.color asks for more."""
    repeats = [section.channels // len(values) for values in (section.mean, section.std)]
    return Preprocessing(
        network=network,
        color=section.color,
        divide_by=section.divide_by,
        mean=tuple(section.mean * repeats[0]),
        std=tuple(section.std * repeats[1]),
        fit=fit(section),
        apply=section.apply,
        frame=Size(camera.height or network.height, camera.width or network.width),
        camera_color=camera.color or ("gray" if section.color == "gray" else "rgb"),
        layout=camera.layout or layout,
        batch=batch,
    )
