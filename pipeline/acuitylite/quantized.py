"""Compares Acuity's quantized outputs with the float model's: they may lose no more than the simulation's."""

from dataclasses import dataclass

import numpy as np

from pipeline import progress
from pipeline.acuitylite.layers import first_difference, inner_tensors
from pipeline.acuitylite.toolchain import Toolchain
from pipeline.errors import CheckFailed, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import Session
from pipeline.output import paths
from pipeline.output.manifest import Check, Score
from pipeline.quantize.parallel import spaced
from pipeline.quantize.score import compare, with_lost_classes
from pipeline.stored.older import with_form
from pipeline.tasks.decoder import open_decoder

PICTURES = 16


@dataclass(frozen=True)
class Measured:
    """Two quantized models compared with `model.onnx`, on the same calibration pictures."""

    metric: str | None
    pictures: int
    acuitylite: Score
    simulation: Score


def allowed(error: float) -> float:
    """Two correct quantizers round differently, so their errors are alike in size and no more."""
    return 1.5 * error + 0.01


def error_of(expected: np.ndarray, got: np.ndarray) -> float:
    """The error's RMS as a share of the values'."""
    return float(np.linalg.norm(got.astype(np.float64) - expected) / (np.linalg.norm(expected) or 1))


def check_quantized(toolchain: Toolchain) -> tuple[Check, Measured]:
    measured = _measure(toolchain)
    got, promised = measured.acuitylite, measured.simulation
    name = max(got.errors, key=lambda name: got.errors[name] / allowed(promised.errors[name]))
    if not got.errors[name] <= allowed(promised.errors[name]):
        finding = f"output {quoted(name)} is off by {got.errors[name]:.1%}, not {promised.errors[name]:.1%}"
        raise _failed(toolchain, finding)
    # Rounding alone can turn the result of a picture or two.
    margin = 0.1 + 2 / measured.pictures
    if got.agreement is not None and got.agreement < (promised.agreement or 0) - margin:
        raise _failed(toolchain, f"{measured.metric} is {got.agreement:.1%}, not {promised.agreement:.1%}")
    says = "quantized, it loses no more than the simulation"
    return Check(says, True, got.errors[name], allowed(promised.errors[name])), measured


def _measure(toolchain: Toolchain) -> Measured:
    prepared = toolchain.prepared
    chosen = spaced(len(prepared.conversion.files), PICTURES)
    decoder = open_decoder(prepared.folder, with_form(prepared.folder, prepared.manifest))
    exact = Session(read_model(prepared.folder / paths.MODEL), optimise=True)
    simulation = Session(read_model(prepared.folder / paths.SIMULATION))
    pictures = map(prepared.input, progress.track(chosen, "Comparing the quantized outputs"))
    # Acuity takes one call at a time.
    scores = compare(
        exact,
        [lambda feeds: toolchain.run(feeds[exact.inputs[0]]), simulation],
        pictures,
        decoder,
        parallel=False,
    )
    return Measured(
        decoder.task.metric if decoder else None,
        len(chosen),
        *(with_lost_classes(one, decoder) for one in scores),
    )


def _failed(toolchain: Toolchain, finding: str) -> CheckFailed:
    values = toolchain.prepared.input(0)
    exact = inner_tensors(toolchain.model, values)
    simulated = inner_tensors(read_model(toolchain.prepared.folder / paths.SIMULATION), values)
    expected = {name: tensor for name, tensor in exact.items() if name in simulated}

    def differs(name: str, got: np.ndarray) -> bool:
        return not error_of(exact[name], got) <= allowed(error_of(exact[name], simulated[name]))

    layer = first_difference(toolchain, expected, differs, quantized=True)
    return CheckFailed(f"quantized by acuitylite, the model is worse than its simulation: {finding}. {layer}")
