"""The back ends: each way from the prepared model to a file that the NPU runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.output.manifest import Manifest
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.targets.acuity.conversion import require_expressible
from pipeline.targets.acuity.scripts import write_scripts


@dataclass(frozen=True)
class Backend:
    require_possible: Callable[[Preprocessing], None]  # refuses a run before its long work
    write: Callable[[Path, Manifest], list[str]]  # adds its files to a calibrated folder, and gives warnings


BACKENDS = {"acuity": Backend(require_expressible, write_scripts)}
