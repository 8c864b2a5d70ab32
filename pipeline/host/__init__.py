"""Host code for the board: C in `board/c` (nnsdk, OpenVX), and Python in `board/python` (KSNN, OpenVX, LiteRT).

For a board with another runtime, both fit frames and decode outputs for a caller who runs the network.

The files under `c/` and `examples/` and the package `portable` are general, and are copied as they are. Four more in
each language are written for the model: `model` (its facts), `tail` (what the cut took off), `task` (its form of
output) and `rows` (a detector's tail and task in one, for only the candidates whose score passes).
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import limits, portable
from pipeline.board.expectation import board_check
from pipeline.board.names import converted_layer_names
from pipeline.host.decoding import decoding_facts, programs_of
from pipeline.host.programs import write_program, write_rows
from pipeline.host.rendering import render, write_text
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.portable.crops import margin_of
from pipeline.portable.preprocessing import Preprocessing
from pipeline.routes.tflite.graph import order_of

_HERE = Path(__file__).parent
_COPIED = {
    "c/library": list(_HERE.glob("c/library/*.[ch]")),
    "c/program": list(_HERE.glob("c/program/*.[ch]")),
    "examples": list(_HERE.glob("examples/chain.*")),
    "python": list(Path(portable.__file__).parent.glob("*.py")),
}
_WRITTEN = {
    "README.md": "README.md",
    "Makefile.j2": "c/Makefile",
    "ports.h.j2": "c/library/ports.h",
    "model.c.j2": "c/library/model.c",
    "facts.c.j2": "c/program/facts.c",
    "model.py.j2": "python/model.py",
    "package.py.j2": "python/__init__.py",
}
_ONLY_FOR = {
    "nnsdk": ("npu_nnsdk.c",),
    "openvx": ("npu_openvx.c",),
    "caller": ("caller.c", "caller.h", "ports.h", "caller.py"),
}
_NNSDK_OUTPUTS = 16  # with more, it corrupts memory


def write_host_code(folder: Path, manifest: Manifest, name: str = "model") -> list[str]:
    """Reads `model.onnx`, and `tail.onnx` if there is one. Returns a note on each thing that it left out.

    The C library is called after `name`, unless `make` is given another.
    """
    preprocessing = manifest.preprocessing
    assert preprocessing is not None and manifest.target is not None
    if not (programs := programs_of(folder, manifest)):
        return ['no host code was written, as an output has no fixed shape; set outputs.cut = "auto"']
    outputs, decoder, tail, no_tail = programs.outputs, programs.decoder, programs.tail, programs.no_tail

    board = folder / paths.BOARD
    board_facts = manifest.target.facts
    # The simulator has OpenVX, so `prep convert` can run the host code of every board that it compiles for.
    built_for = {*board_facts.runtimes, *(["openvx"] if board_facts.chip.npu else [])}
    left_out = {file for runtime, files in _ONLY_FOR.items() if runtime not in built_for for file in files}
    for place, source in ((place, path) for place, files in _COPIED.items() for path in files):
        if source.name not in left_out:
            write_text(board / place / source.name, source.read_text(encoding="utf-8"))

    write_program(board, "tail", tail, no_tail)
    write_program(board, "task", programs.task)
    write_rows(board, programs.rows)
    facts = {
        "margin": margin_of(preprocessing, decoder.task.host_decoder if decoder else None),
        "name": _c_name(name),
        "board": manifest.target.board,
        "board_facts": board_facts,
        "input": manifest.inputs[0],
        "outputs": outputs,
        "results": {name: value.shape for name, value in tail.outputs.items()},
        "size": math.prod,
        "layer_names": _layer_names(folder, manifest),
        "tflite_axes": [order_of(port) for port in (manifest.inputs[0], *manifest.outputs)],
        "output_ranges": [port.encoding and port.encoding.range for port in manifest.outputs],
        "check": board_check(folder, manifest) if (folder / paths.TEST_INPUT).is_file() else None,
        **decoding_facts(decoder, tail, programs.parts),
        **_input_facts(preprocessing),
    }
    for template, file in _WRITTEN.items():
        if Path(file).name not in left_out:
            render(template, board / file, facts)
    notes = [no_tail] if no_tail else []
    if "nnsdk" in built_for and len(outputs) > _NNSDK_OUTPUTS:
        notes.append(
            f"nnsdk takes at most {_NNSDK_OUTPUTS} outputs and the model has {len(outputs)}; build the C host "
            "code for OpenVX, with `make -C c NPU=openvx`"
        )
    return notes


def _c_name(name: str) -> str:
    """Returns the name with only what C allows: "door-cam" becomes "door_cam", and "640" becomes "model_640"."""
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return plain if plain[:1].isalpha() else f"model_{plain}".rstrip("_")


def _layer_names(folder: Path, manifest: Manifest) -> dict[str, int]:
    """Maps each name that a toolkit may give an output's layer to that output."""
    return {
        name: output for output, names in enumerate(converted_layer_names(folder, manifest)) for name in names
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
        "most_pixels": limits.PICTURE_PIXELS,
        "network_crop": preprocessing.fit.crop_fraction if preprocessing.resizes else 1,
        "divide_by": float(divide_by),
        "mean": np.broadcast_to(mean, channels).astype(float).tolist(),
        "std": np.broadcast_to(std, channels).astype(float).tolist(),
    }
