"""The record of a route, which is one way from a prepared model to a file that the NPU runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.output.manifest import Manifest
from pipeline.portable.preprocessing import Preprocessing
from pipeline.quantize.steps import Quantized
from pipeline.targets.chips import Quantization


@dataclass(frozen=True)
class Job:
    """What every route writes from. The folder already holds the models, the ranges and the calibration files."""

    folder: Path
    routes: Sequence[str]  # the names of all that this run writes
    quantized: Quantized
    unseen: Sequence[np.ndarray]  # the inputs on which the variants are scored


@dataclass(frozen=True)
class Route:
    # Writes the route's files, and returns the manifest with its entry in `routes`, or with a warning instead.
    write: Callable[[Job, Manifest], Manifest]
    purpose: str  # of the user's first command on this route; it may name the board's {vendor}
    # For the output folder, it gives fixed text and then the arguments.
    command: Callable[[Path], Sequence[str | Path]]
    # It says in a few words why the route cannot work.
    obstacle: Callable[[Preprocessing, Quantization], str | None] = lambda *_: None
    takes_ranges: bool = True  # If its converter finds its own, tuning makes a variant for that.
    takes_int16_layers: bool = False
