"""report.html: one file that needs no network."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.report import figures, wording

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("pipeline.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    folder: Path, record: Manifest, out: Path, unseen: Sequence[Path], failure: str | None
) -> None:
    page = _templates.get_template("report.html").render(
        record=record,
        failure=failure,
        wording=wording,
        steps=wording.next_steps(record, out),
        pixel=figures.worked_pixel(record),
        calibration=figures.calibration_pictures(folder, record),
        results=figures.results(folder, record, unseen),
    )
    (folder / paths.REPORT).write_text(page, encoding="utf-8")
