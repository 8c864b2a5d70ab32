"""Estimates roughly what one frame costs a core of the board's processor, by counting the values that it handles.

The rates are in nanoseconds for a value. None was measured on a VIM3; docs/planning.md says where they come from.
"""

import math
from pathlib import Path

from pipeline.codegen.values import Program
from pipeline.graph.ports import static
from pipeline.host.decoding import programs_of
from pipeline.output.manifest import Manifest

FITTING = 4.0  # of the input, to fit a frame to it
COMPARING = 0.5  # of a detector's scores, which are compared as bytes
COMPUTING = 5.0  # of each step in float, dequantizing included

_FREE = ("constant", "reshape", "broadcast")


def host_milliseconds(folder: Path, manifest: Manifest) -> float:
    """The few candidates whose score passes, and their NMS, are not counted."""
    fitted = math.prod(static(manifest.inputs[0].shape) or (0,))
    compared = computed = 0
    if programs := programs_of(folder, manifest):
        rows = programs.rows
        compared = sum(gate.lines * gate.length * gate.columns for gate in rows.gates)
        whole = programs.tail.then(programs.task) if programs.task.outputs else programs.tail
        computed = _values_in(rows.once if rows.gates else whole)
    return (FITTING * fitted + COMPARING * compared + COMPUTING * computed) / 1e6


def _values_in(program: Program) -> int:
    return sum(step.size for step in program.steps() if step.kind not in _FREE)
