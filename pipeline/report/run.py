"""A finished run on the terminal: one screen by default, and every detail with `--verbose`."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pipeline.commands.run import Finished
from pipeline.output import paths
from pipeline.output.manifest import Accuracy, Blame, Manifest, Port, StageRecord
from pipeline.report import console, wording
from pipeline.report.speed import print_speed
from pipeline.report.summary import findings, summary_of
from pipeline.targets.boards import Target

_STYLES = {"ok": "bold green", "doubts": "bold yellow", "accuracy-lost": "bold red"}
_DETAILS = 8  # lines a stage; report.html and manifest.json have them all
_PORTS = 12  # outputs on one screen
_ALIKE = 3  # warnings of one kind on one screen
_LABEL = 10  # columns for the summary's labels
_REST = f"--verbose and {paths.REPORT} list"


def print_json(finished: Finished) -> None:
    steps = [command for _, command in wording.next_steps(finished.manifest, finished.out)]
    manifest = json.loads(finished.manifest.to_json())
    console.print_json(manifest | {"out": finished.out, "kept": finished.kept, "next": steps})


def print_run(finished: Finished, *, verbose: bool = False) -> None:
    manifest = finished.manifest
    with console.screen():
        rows = [row for stage in manifest.stages for row in _stage_rows(stage, verbose)]
        console.table(("Stage", "What it did", "Checked in onnxruntime", "Off by"), rows)
        for stage in manifest.stages if verbose else ():
            _print_details(stage)
        console.say()
        print_ports(manifest.inputs, manifest.outputs, manifest.target, most=None if verbose else _PORTS)
        if verbose:
            _print_measurements(finished)
        _print_findings(manifest, verbose)
        _print_summary(finished)


def print_ports(
    inputs: tuple[Port, ...], outputs: tuple[Port, ...], target: Target | None = None, most: int | None = None
) -> None:
    """Of more than `most` outputs, it prints the first few and a count."""
    shown = outputs[: most - 2] if most and len(outputs) > most else outputs
    # The last column, the encodings, would not fit a terminal of 80 characters.
    console.table(wording.port_headers(target)[:-1], [row[:-1] for row in wording.port_rows(inputs, shown)])
    if more := len(outputs) - len(shown):
        console.say(f"and {more} more outputs, which {_REST}")
    console.say(wording.order_note(target), "dim")


def _stage_rows(stage: StageRecord, verbose: bool) -> Iterator[tuple[str, ...]]:
    start = (stage.name, wording.summary(stage))
    if not stage.checks:
        yield (*start, "", "")
    for check in stage.checks:
        result = "ok" if check.passed else "doubt"
        yield (*start, f"{result}: {check.says}", wording.measured(check, with_limit=verbose))
        start = ("", "")


def _print_findings(manifest: Manifest, verbose: bool) -> None:
    """The gravest come last, next to the summary. No doubt is ever left out."""
    if manifest.warnings:
        console.say()
    counts = Counter[str]()
    for kind, text in findings(manifest):
        if kind == "lost":
            console.say(text, "bold red", indent=2)
            continue
        if kind == "warning" and not verbose:
            counts[opening := _opening(text)] += 1
            if counts[opening] > _ALIKE:
                continue
        console.say(f"{kind}: {text}", "yellow", indent=2)
    if more := sum(max(0, count - _ALIKE) for count in counts.values()):
        console.say(f"and {more} more warning{'s' * (more > 1)} like these, which {_REST}", "yellow")
    if manifest.lost_accuracy and (accuracy := manifest.accuracy) and not verbose:
        _print_blame(*wording.blames(accuracy)[-1])


def _opening(warning: str) -> str:
    """Returns the first words without the names in them, which the warnings of one kind share."""
    return " ".join(re.sub(r'"[^"]*"', "", warning).split()[:4])


def _print_summary(finished: Finished) -> None:
    manifest, summary = finished.manifest, summary_of(finished.manifest, finished.out)
    facts = summary.facts | {"Written": f"{finished.out}; open {finished.out / paths.REPORT} for the details"}
    if finished.kept:
        facts["Kept"] = f"the old folder as {finished.kept}, since it held files that prep run did not write"
    console.say()
    for label, text in (facts | {"Next": summary.step + (":" if summary.command else "")}).items():
        console.say(f"{label:{_LABEL}}{text}", indent=_LABEL)
    if summary.command:
        console.line(" " * _LABEL + summary.command)
    style = "bold red" if manifest.failure else _STYLES[manifest.verdict or "ok"]
    console.line(": ".join(filter(None, [summary.headline, summary.figures])), style)


def _print_details(stage: StageRecord) -> None:
    lines = list(stage.notes[1:]) + [
        wording.changed(change) for change in stage.changes if change.before != change.after
    ]
    if lines:
        console.say(f"\n{stage.name}:")
    for line in lines[:_DETAILS]:
        console.say(f"  {line}", indent=4)
    if len(lines) > _DETAILS:
        console.say(f"  and {len(lines) - _DETAILS} more, in report.html")


def _print_measurements(finished: Finished) -> None:
    manifest = finished.manifest
    if manifest.calibration:
        console.say(f"\nCalibration: {'; '.join(manifest.calibration.notes)}.")
    if manifest.accuracy:
        _print_accuracy(manifest, manifest.accuracy)
    if manifest.tflite:
        console.say("\n" + "\n".join(wording.tflite_lines(manifest.tflite)))
    print_speed(manifest.speed)
    console.say("\nCommands:")
    for purpose, command in wording.next_steps(manifest, finished.out):
        console.line(f"  # {purpose}", "dim")
        console.line(f"  {command}")


def _print_accuracy(manifest: Manifest, accuracy: Accuracy) -> None:
    console.say(
        f"\nSimulated {manifest.number_format} against float, "
        f"on {accuracy.pictures} pictures that calibration did not see:"
    )
    console.table(wording.accuracy_headers(accuracy), wording.accuracy_rows(accuracy, manifest.target))
    if not accuracy.metric:
        console.say(wording.NOT_ACCURACY)
    for error, blames in wording.blames(accuracy):
        _print_blame(error, blames)
    for note in accuracy.notes:
        console.say(f"Tuning: {note}", indent=2)
    for line in () if manifest.lost_accuracy else accuracy.advice:  # otherwise the warning holds it
        console.say(line, indent=2)


def _print_blame(error: str, blames: Sequence[Blame]) -> None:
    if worst := ", ".join(f"{blame.tensor} ({blame.share:.0%})" for blame in blames[:3]):
        console.say(f"Largest shares of {error}: {worst}", indent=2)
