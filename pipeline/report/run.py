"""A finished run on the terminal."""

import json
from collections.abc import Iterator

from pipeline.commands.run import Finished
from pipeline.output import paths
from pipeline.output.manifest import Accuracy, Manifest, Port, StageRecord
from pipeline.report import console, wording
from pipeline.report.speed import print_speed

_STYLES = {"ok": "bold green", "doubts": "bold yellow", "accuracy-lost": "bold red"}
_DETAILS = 8  # lines a stage; report.html and manifest.json have them all


def print_json(finished: Finished) -> None:
    steps = [command for _, command in wording.next_steps(finished.manifest, finished.out)]
    manifest = json.loads(finished.manifest.to_json())
    console.print_json(manifest | {"out": finished.out, "kept": finished.kept, "next": steps})


def print_run(finished: Finished) -> None:
    manifest = finished.manifest
    rows = [row for stage in manifest.stages for row in _stage_rows(stage)]
    console.table(("Stage", "What it did", "Checked in onnxruntime", "Difference"), rows)
    for stage in manifest.stages:
        _print_details(stage)
    console.say()
    print_ports(manifest.inputs, manifest.outputs)
    if manifest.calibration:
        console.say(f"\nCalibration: {'; '.join(manifest.calibration.notes)}.")
    if manifest.accuracy:
        _print_accuracy(manifest, manifest.accuracy)
    if manifest.tflite:
        console.say("\n" + "\n".join(wording.tflite_lines(manifest.tflite)))
    print_speed(manifest.speed)
    for warning in manifest.warnings:
        text = f"\nwarning: {'(doubt) ' if warning in manifest.doubts else ''}{warning}"
        console.say(text, "bold red" if warning == manifest.lost_accuracy else "yellow")
    if finished.kept:
        console.say(
            f"\nThe old folder held files that prep run did not write, and is kept as {finished.kept}"
        )
    console.say("\nNext:")
    for purpose, command in wording.next_steps(manifest, finished.out):
        console.say(f"  # {purpose}", "dim")
        console.say(f"  {command}")
    written = f"Wrote {finished.out}; open {finished.out / paths.REPORT}"
    console.say(f"\n{wording.headline(manifest)}. {written}", _STYLES[manifest.verdict or "ok"])


def print_ports(inputs: tuple[Port, ...], outputs: tuple[Port, ...]) -> None:
    # The last column, the encodings, would not fit a terminal of 80 characters.
    console.table(wording.PORT_HEADERS[:-1], [row[:-1] for row in wording.port_rows(inputs, outputs)])
    console.say(wording.REVERSED, "dim")


def _stage_rows(stage: StageRecord) -> Iterator[tuple[str, ...]]:
    start = (stage.name, wording.summary(stage))
    if not stage.checks:
        yield (*start, "", "")
    for check in stage.checks:
        yield (*start, f"ok: {check.says}", wording.measured(check))
        start = ("", "")


def _print_details(stage: StageRecord) -> None:
    lines = list(stage.notes[1:]) + [
        wording.changed(change) for change in stage.changes if change.before != change.after
    ]
    if lines:
        console.say(f"\n{stage.name}:")
    for line in lines[:_DETAILS]:
        console.say(f"  {line}")
    if len(lines) > _DETAILS:
        console.say(f"  and {len(lines) - _DETAILS} more, in report.html")


def _print_accuracy(manifest: Manifest, accuracy: Accuracy) -> None:
    quantization = manifest.target.quantization if manifest.target else ""
    console.say(
        f"\nSimulated {quantization} against float, on {accuracy.pictures} pictures that calibration did not see:"
    )
    console.table(wording.accuracy_headers(accuracy), wording.accuracy_rows(accuracy))
    if not accuracy.metric:
        console.say(wording.NOT_ACCURACY)
    if accuracy.blame:
        worst = ", ".join(f"{blame.tensor} ({blame.share:.0%})" for blame in accuracy.blame[:3])
        console.say(f"Largest shares of the untuned error: {worst}")
    for note in accuracy.notes:
        console.say(f"Tuning: {note}")
    for line in () if manifest.lost_accuracy else accuracy.advice:  # otherwise the warning holds it
        console.say(line)
