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
    folder: Path, manifest: Manifest, out: Path, unseen: Sequence[Path], failure: str | None
) -> None:
    page = _templates.get_template("report.html").render(
        manifest=manifest,
        failure=failure,
        wording=wording,
        steps=wording.next_steps(manifest, out),
        pixel=figures.worked_pixel(manifest),
        calibration=figures.calibration_pictures(folder, manifest),
        results=figures.results(folder, manifest, unseen),
    )
    (folder / paths.REPORT).write_text(page, encoding="utf-8")
