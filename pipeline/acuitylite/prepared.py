"""An output folder of `prep run`, as the thing to convert."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.errors import Refused, quoted
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, Manifest
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.routes.acuity.conversion import Conversion, describe
from pipeline.stored.older import open_manifest


@dataclass(frozen=True)
class PreparedFolder:
    folder: Path
    manifest: Manifest
    preprocessing: Preprocessing
    conversion: Conversion

    def file(self, line: str) -> Path:
        return (self.folder / paths.DATASET).parent / line

    def input(self, index: int) -> np.ndarray:
        """What the model should be given for a line of the list, worked out without the toolkit."""
        path = self.file(self.conversion.files[index])
        wrong = Refused(f"{quoted(path)} is not a calibration file of this model; {AGAIN}")
        if self.preprocessing.apply == "host":
            try:
                values = np.load(path)
            except (ValueError, EOFError):
                raise wrong from None
            if values.shape != self.conversion.shape:
                raise wrong
            return values
        frame = read_picture(path)[..., : len(self.conversion.mean)]
        if Size(*frame.shape[:2]) != self.preprocessing.frame:
            raise wrong
        return self.preprocessing.to_input(frame)


def read_prepared(folder: Path) -> PreparedFolder:
    """Takes dataset.txt as it is now. A missing file is refused here, since it would end Acuity's process."""
    manifest = open_manifest(folder)
    conversion = describe(manifest)
    assert manifest.preprocessing is not None
    for name in (paths.DATASET, paths.MODEL, *filter(None, (conversion.model, conversion.ranges))):
        if not (folder / name).is_file():
            raise Refused(f"{quoted(folder / name)} is missing; {AGAIN}")
    text = (folder / paths.DATASET).read_text(encoding="utf-8-sig", errors="replace")
    lines = tuple(line.strip() for line in text.splitlines() if line.strip())
    prepared = PreparedFolder(
        folder.resolve(), manifest, manifest.preprocessing, replace(conversion, files=lines)
    )
    if not lines:
        raise Refused(f"{quoted(folder / paths.DATASET)} is empty; {AGAIN}")
    for line in lines:
        if not prepared.file(line).is_file():
            raise Refused(f"{quoted(folder / paths.DATASET)} lists {quoted(line)}, which is missing; {AGAIN}")
        if set(line) & set(" ,#/"):
            raise Refused(
                f"{quoted(folder / paths.DATASET)}: Acuity needs a bare name, not {quoted(line)}; {AGAIN}"
            )
    return prepared
