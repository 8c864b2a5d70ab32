"""Works out what the manifest of an older output folder does not say. No other module knows of such folders."""

from dataclasses import asdict, replace
from pathlib import Path

from pipeline.calibration.write import read_input
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import Session
from pipeline.output import paths
from pipeline.output.manifest import Manifest, RouteRecord, read_manifest
from pipeline.tasks import TASKS
from pipeline.tasks.decoder import find_decoder
from pipeline.verify.samples import noise_picture

_SAMPLES = 8  # calibration files, from which the form of the outputs is decided


def open_manifest(folder: Path) -> Manifest:
    """Reads a folder's manifest, with its routes."""
    return with_routes(read_manifest(folder))


def with_routes(manifest: Manifest) -> Manifest:
    """An older manifest lists no routes, so they are taken from its list of files."""
    if manifest.routes or not (accuracy := manifest.accuracy):
        return manifest
    ksnn = paths.KSNN_MODEL if manifest.ksnn else paths.MODEL
    scripts = {
        "pegasus": accuracy.with_ranges,
        "legacy": accuracy.with_ranges,
        "ksnn": RouteRecord(ksnn, None, accuracy.tuned_without_ranges or accuracy.plain),
    }
    routes = {name: record for name, record in scripts.items() if f"{name}/convert.sh" in manifest.files}
    if accuracy.tflite:
        routes["tflite"] = RouteRecord(paths.TFLITE, None, accuracy.tflite)
    return replace(manifest, routes=routes)


def with_form(folder: Path, manifest: Manifest) -> Manifest:
    """An older manifest has no form of the outputs, so it is decided from the folder's calibration files.

    The user's pictures are not used, so that one picture's result does not depend on the others.
    """
    preprocessing, task = manifest.preprocessing, manifest.task or ""
    if manifest.output_form is not None or manifest.before_nms or task not in TASKS or not preprocessing:
        return manifest
    names = manifest.calibration.sources if manifest.calibration else ()
    files = [file for name in names if (file := folder / paths.CALIBRATION / name).is_file()]
    inputs = [read_input(file, preprocessing) for file in files[:_SAMPLES]] or [
        preprocessing.to_input(preprocessing.to_frame(noise_picture(preprocessing.frame, 0)))
    ]
    model, samples = read_model(folder / paths.MODEL), [{manifest.inputs[0].name: one} for one in inputs]
    if (folder / paths.TAIL).is_file():
        model, samples = read_model(folder / paths.TAIL), list(map(Session(model), samples))
    found = find_decoder(task, model, preprocessing.network, samples)
    return replace(manifest, output_form=asdict(found.form), names=tuple(found.names))
