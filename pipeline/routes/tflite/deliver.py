"""Writes `model.tflite` into a run's folder, if it has a form and passes in LiteRT, and opens it there."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pipeline.errors import Refused, quoted
from pipeline.graph.runtime import DoesNotRun, Tensors
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, Manifest, RouteRecord, Score, TfliteRecord
from pipeline.progress import working
from pipeline.routes.route import Job, Route
from pipeline.routes.tflite import adla, delegate, mesa
from pipeline.routes.tflite.graph import NoForm, order_of
from pipeline.routes.tflite.ports import with_onnx_ports
from pipeline.routes.tflite.rules import written

NO_LITERT = "ai-edge-litert is not installed, and may have no wheel for this machine"
_NAMED = 3  # faults
_MORE_LOSS = 0.03  # of the agreement, under the simulation's interval
# These routes compile a twin of the file, which has the ONNX model's order of axes.
_IN_ONNX_ORDER = {"pegasus": paths.PEGASUS_TFLITE, "stedgeai": paths.STEDGEAI_TFLITE}


def with_tflite(job: Job, manifest: Manifest) -> Manifest:
    """The first of the unseen pictures verifies each operator."""
    assert manifest.target
    folder, result, pictures, board = job.folder, job.quantized, job.unseen, manifest.target.facts
    for_delegate = "delegate" in board.runtimes
    twins = [file for route, file in _IN_ONNX_ORDER.items() if route in job.routes]

    def without(reason: str) -> Manifest:
        effect = (
            f"Every route to {board.called} needs it"
            if board.needs_tflite
            else f"The {board.vendor} scripts do not need it"
        )
        return manifest.warned([f"no {paths.TFLITE} was written: {reason}. {effect}"])

    if not find_spec("ai_edge_litert"):
        return without(NO_LITERT)
    from pipeline.routes.tflite.flatbuffer import serialized
    from pipeline.routes.tflite.litert import LiteRT
    from pipeline.routes.tflite.verify import are_alike, faults

    network, ranges = result.delivered.network, result.delivered.variant.ranges
    ports = (*manifest.inputs, *manifest.outputs)
    litert_version = version("ai-edge-litert")
    orders = {port.name: order_of(port) for port in ports}

    def verify() -> list[str]:
        alike = are_alike(contents, twin, ports, pictures[0])
        found = faults(contents, made, network, ranges, ports, pictures[0])
        return [*found, *([] if alike else ["its twin in the order of the ONNX model gives other outputs"])]

    try:
        with working(f"Writing {paths.TFLITE}, and verifying it in LiteRT"):
            made = written(network, ranges, orders, for_delegate=for_delegate)
            contents, twin = map(serialized, (made.graph, with_onnx_ports(made.for_toolkit, orders)))
            found = result.cache.get(list[str], verify, contents, twin, litert_version)
        if found:
            more = [f"{len(found) - _NAMED} more differ"] if len(found) > _NAMED else []
            return without(f"it failed its check in LiteRT, where {'; '.join([*found[:_NAMED], *more])}")
        doing = f"Running {paths.TFLITE} in LiteRT"
        (score,) = result.judge.scores_of(
            lambda: [LiteRT(contents, ports)], [contents, litert_version], doing
        )
    except NoForm as reason:
        return without(str(reason))
    except DoesNotRun as reason:
        return without(f"LiteRT refused it ({reason})")

    (folder / paths.TFLITE).write_bytes(contents)
    for file in twins:
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_bytes(twin)
    has_shaders = board.vendor != "Khadas"  # Only its images are known to lack the compiler.
    notes = delegate.notes(made.graph, has_shaders=has_shaders) if for_delegate else adla.notes(made.graph)
    assert manifest.accuracy
    manifest = replace(
        manifest,
        tflite=TfliteRecord(
            len(made.graph.operators), mesa.share(made.graph) if board.has_mesa else None, notes
        ),
        accuracy=replace(manifest.accuracy, tflite=score),
        routes=manifest.routes | {"tflite": RouteRecord(paths.TFLITE, None, score)},
    )
    if loss := _further_loss(score, result.accuracy.delivered):
        return manifest.warned([loss if board.needs_tflite else f"{loss}. Prefer a .nb from the ONNX model"])
    return manifest


def open_tflite(folder: Path, manifest: Manifest) -> Callable[[np.ndarray], Tensors]:
    """Loads the folder's file in LiteRT, as a function from the input of model.onnx to its outputs."""
    if not (file := folder / paths.TFLITE).is_file():
        raise Refused(
            f"{quoted(file)} is missing; give the config [calibration] and a uint8 [target] with the tflite route, "
            f"and {AGAIN}"
        )
    if not find_spec("ai_edge_litert"):
        raise Refused(f"{NO_LITERT}; install it, or leave out --tflite")
    from pipeline.routes.tflite.litert import LiteRT

    def run(values: np.ndarray) -> Tensors:
        return litert({manifest.inputs[0].name: values})

    try:
        litert = LiteRT(file.read_bytes(), (*manifest.inputs, *manifest.outputs))
    except DoesNotRun as error:
        raise Refused(f"{quoted(file)} does not run ({error}); {AGAIN}") from None
    return run


def _further_loss(score: Score, simulated: Score) -> str | None:
    """The encodings that TFLite fixes can be too coarse for a model, though each operator is right."""
    findings = [] if simulated.lost else list(score.lost[:1])
    if (
        score.agreement is not None
        and simulated.interval
        and score.agreement < simulated.interval[0] - _MORE_LOSS
    ):
        findings.insert(0, f"its agreement is {score.agreement:.1%}")
    if not findings:
        return None
    return f"{paths.TFLITE} loses more than the simulation: {'; '.join(findings)}"


ROUTE = Route(
    with_tflite,
    f"Run {paths.TFLITE}, which needs no converter, here or on the board",
    lambda out: ["python3", out / paths.BOARD / "python/run_model.py", out / paths.TFLITE, "photo.jpg"],
    lambda _, quantization: None if quantization == "uint8" else "it holds only uint8",
)
