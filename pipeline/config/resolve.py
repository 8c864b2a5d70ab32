"""Turns [preprocess] and [camera] into a `Preprocessing`, once the model's size is known."""

from pipeline.config.schema import CameraSection, PreprocessSection
from pipeline.pictures.fit import Fit, Size
from pipeline.pictures.preprocessing import Layout, Preprocessing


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
