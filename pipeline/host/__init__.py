"""Host code for the board: C in `board/c`, for nnsdk or OpenVX, and Python in `board/python`, for KSNN or OpenVX.

The files under `c/` and `python/` are general and are copied as they are. Three more in each language are
written for the model: `model` (its facts), `tail` (what the cut took off) and `task` (its form of output).
"""

import math
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import onnx

from pipeline.board.expectation import board_check
from pipeline.board.names import layer_names
from pipeline.codegen import translate
from pipeline.codegen.as_c import c_float, c_source, c_string
from pipeline.codegen.as_python import python_source
from pipeline.codegen.values import Program, Unwritable, inputs_of
from pipeline.graph.ports import shape_text, static
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.tasks import boxes
from pipeline.tasks.decoder import open_decoder
from pipeline.tasks.task import CONFIDENT

_HERE = Path(__file__).parent
_COPIED = ("c/*.[ch]", "c/Makefile", "python/*.py")
_NNSDK_OUTPUTS = 16  # with more, it corrupts memory
_PURPOSES = {
    "tail": "From the NPU's dequantized outputs to the model's outputs as they were before any cut.",
    "task": "From the tail's results to what the decoder reads.",
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters.update(c_string=c_string, c_float=c_float, ascii=ascii, shape_text=shape_text)


def write_host_code(folder: Path, manifest: Manifest) -> list[str]:
    """Reads `model.onnx`, and `tail.onnx` if there is one. Gives a note on each thing that it left out."""
    preprocessing = manifest.preprocessing
    assert preprocessing is not None and manifest.target is not None
    known = {port.name: static(port.shape) for port in manifest.outputs}
    outputs = {name: shape for name, shape in known.items() if shape is not None}
    if len(outputs) < len(known):
        return ['no host code was written, as an output has no fixed shape; set outputs.cut = "auto"']

    board, cut = folder / paths.BOARD, folder / paths.TAIL
    for source in (path for pattern in _COPIED for path in _HERE.glob(pattern)):
        _write(board / source.relative_to(_HERE), source.read_text(encoding="utf-8"))
    _write(board / "README.md", _templates.get_template("README.md").render())

    inputs = inputs_of(outputs.values())
    tail, task = Program(inputs, dict(zip(outputs, inputs, strict=True)), {}), Program((), {}, {})
    no_tail = None
    try:
        tail = translate(onnx.load(cut), outputs) if cut.is_file() else tail
    except Unwritable as reason:
        no_tail = (
            f"the host code stops at the NPU's dequantized outputs, as tail.onnx cannot be written: "
            f"{reason}; run tail.onnx on them with onnxruntime, or write that part yourself"
        )
    decoder = None if no_tail else open_decoder(folder, manifest)
    if decoder:
        task = decoder.program(result.shape for result in tail.outputs.values())

    _write_program(board, "tail", tail, no_tail)
    _write_program(board, "task", task)
    facts = {
        "board": manifest.target.board,
        "input": manifest.inputs[0],
        "outputs": outputs,
        "results": {name: value.shape for name, value in tail.outputs.items()},
        "decode": decoder.task.host_decoder if decoder else "nothing",
        "cells": next((part.shape for part in task.outputs.values()), (0, 0)),
        "least_score": decoder.task.least_shown if decoder else CONFIDENT,
        "boxes": boxes,
        "size": math.prod,
        "layer_names": _layer_names(folder),
        "check": board_check(folder, manifest) if (folder / paths.TEST_INPUT).is_file() else None,
        **_input_facts(preprocessing),
    }
    _write(board / "c/model.c", _templates.get_template("model.c.j2").render(facts))
    _write(board / "python/model.py", _templates.get_template("model.py.j2").render(facts))
    notes = [no_tail] if no_tail else []
    if len(outputs) > _NNSDK_OUTPUTS:
        notes.append(
            f"nnsdk takes at most {_NNSDK_OUTPUTS} outputs and the model has {len(outputs)}; build the C host "
            "code for OpenVX, with `make -C c NPU=openvx`"
        )
    return notes


def _layer_names(folder: Path) -> dict[str, int]:
    """Each name that a toolkit may give an output's layer, with that output. Tuning may have renamed its node."""
    models = [onnx.load(path) for name in (paths.MODEL, paths.TUNED) if (path := folder / name).is_file()]
    return {
        name: output for model in models for output, names in enumerate(layer_names(model)) for name in names
    }


def _input_facts(preprocessing: Preprocessing) -> dict[str, Any]:
    """Only with `apply = "graph"` does the .nb take pixels: a toolkit's mean and scale stay outside it."""
    channels = preprocessing.input_channels
    divide_by, mean, std = (
        (1, 0, 1)
        if preprocessing.apply == "graph"
        else (preprocessing.divide_by, preprocessing.mean, preprocessing.std)
    )
    return {
        "preprocessing": preprocessing,
        "network_crop": preprocessing.fit.crop_fraction if preprocessing.resizes else 1,
        "divide_by": float(divide_by),
        "mean": np.broadcast_to(mean, channels).astype(float).tolist(),
        "std": np.broadcast_to(std, channels).astype(float).tolist(),
    }


def _write_program(board: Path, stem: str, program: Program, left_out: str | None = None) -> None:
    facts = {"stem": stem, "purpose": _PURPOSES[stem], "program": program, "left_out": left_out}
    _write(
        board / f"c/{stem}.c", _templates.get_template("program.c.j2").render(facts, source=c_source(program))
    )
    source, constants = python_source(program)
    text = _templates.get_template("program.py.j2").render(facts, source=source, constants=constants)
    _write(board / f"python/{stem}.py", text)
    if constants:
        np.savez_compressed(board / f"python/{stem}.npz", **constants)  # type: ignore[arg-type]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
