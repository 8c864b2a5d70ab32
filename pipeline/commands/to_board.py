"""The second half of `prep run`: it chooses the routes, computes the variants that they need, and writes them."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnx

from pipeline.board.reference import write_reference
from pipeline.cache import open_cache
from pipeline.calibration.choose import Choice
from pipeline.calibration.write import Lazy, read_input
from pipeline.config.schema import TargetSection
from pipeline.graph.runtime import Session
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.pictures.files import read_picture
from pipeline.quantize.steps import Quantized, quantize
from pipeline.routes.listing import ROUTES, choose_routes, write_routes
from pipeline.routes.route import Job
from pipeline.tasks.decoder import open_decoder
from pipeline.tasks.scorer import scorer_decoder
from pipeline.tasks.task import Task

_CACHED_PIXELS = 20_000_000  # of the unseen frames, which every simulation reads


def quantize_and_write(
    model: onnx.ModelProto,
    tail: onnx.ModelProto | None,
    manifest: Manifest,
    choice: Choice,
    section: TargetSection,
    scorer: Task | None,
    folder: Path,
) -> Manifest:
    preprocessing, target, written = manifest.preprocessing, manifest.target, manifest.calibration
    assert preprocessing and target and written
    # "auto" may find no layer for int16, so it takes away only those routes that the config does not list.
    is_hybrid = bool(section.routes if section.int16_layers == "auto" else section.int16_layers)
    routes, obstacles = choose_routes(target, section.routes, preprocessing, is_hybrid=is_hybrid)

    @lru_cache(_CACHED_PIXELS // (preprocessing.frame.height * preprocessing.frame.width))
    def frame(path: Path) -> np.ndarray:
        """Where no picture was held back, the mirror image of the only one stands in for an unseen one."""
        picture = read_picture(path)
        return preprocessing.to_frame(picture if choice.unseen else np.ascontiguousarray(picture[:, ::-1]))

    unseen = choice.unseen or choice.calibration
    decoder = (
        scorer_decoder(scorer, preprocessing.network, tail) if scorer else open_decoder(folder, manifest)
    )
    inputs = Lazy(unseen, lambda path: preprocessing.to_input(frame(path)))
    files = [folder / paths.CALIBRATION / name for name in written.sources]
    result = quantize(
        model,
        chip=target.chip,
        quantization=target.quantization,
        calibration=Lazy(files, lambda path: read_input(path, preprocessing)),
        unseen=inputs,
        names=[*written.sources.values(), *(path.name for path in unseen)],
        decoder=decoder,
        tune=section.tune,
        pixel_input=preprocessing.apply == "graph",
        int16_layers=section.int16_layers,
        takes_int16_layers=any(ROUTES[name].takes_int16_layers for name in routes),
        without_ranges=not all(ROUTES[name].takes_ranges for name in routes),
        tail=tail,
        silu_to_relu=section.silu_to_relu,
        preprocessing=preprocessing,
        cache=open_cache().of([len(files), bool(choice.unseen), *files, *unseen]),
    )

    if result.accuracy.is_hybrid:
        routes, obstacles = choose_routes(target, section.routes, preprocessing, is_hybrid=True)

    telling, too_little = list(unseen), None
    if decoder:
        session = Session(model, optimise=True)
        found = [decoder(session({session.inputs[0]: tensor})) for tensor in inputs]
        telling = [path for path, one in zip(unseen, found, strict=True) if not decoder.task.is_empty(one)]
        too_little = decoder.task.too_little(found)
    result = result.reporting(too_little=too_little, nothing_measured=bool(too_little and not telling))

    manifest = _write_delivered(folder, replace(manifest, route_obstacles=obstacles), result)
    write_reference(folder, manifest, map(frame, telling or unseen))
    return write_routes(Job(folder, routes, result, inputs), manifest)


def _write_delivered(folder: Path, manifest: Manifest, result: Quantized) -> Manifest:
    """Writes the variant that `try`, `eval` and `convert` use, whichever routes were chosen."""
    (folder / paths.SIMULATION).write_bytes(result.sim.SerializeToString())
    if result.tuned and result.ranges:
        (folder / paths.TUNED).write_bytes(result.tuned.SerializeToString())
        (folder / paths.RANGES).write_text(result.ranges.to_json())
    inputs, outputs = (
        tuple(replace(port, encoding=result.delivered.encodings.get(port.name)) for port in ports)
        for ports in (manifest.inputs, manifest.outputs)
    )
    return replace(manifest, inputs=inputs, outputs=outputs, accuracy=result.accuracy).warned(result.warnings)
