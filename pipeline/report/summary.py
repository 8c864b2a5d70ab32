"""The summary that closes `prep run` on the terminal and opens report.html."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import listed
from pipeline.output.manifest import Accuracy, Manifest, Score
from pipeline.output.routes import losing_routes
from pipeline.report import speed, wording
from pipeline.targets.boards import without_times


@dataclass(frozen=True)
class Summary:
    headline: str  # the verdict
    figures: str  # the accuracy and the time in a few words; empty if the run has neither
    facts: dict[str, str]  # the accuracy, the time and the routes, by their labels
    step: str  # the one thing to do next
    command: str | None  # what to type for it


def summary_of(manifest: Manifest, out: Path) -> Summary:
    facts, figures = {}, []
    if (accuracy := manifest.accuracy) and (score := manifest.score):
        facts["Accuracy"] = _accuracy(score, accuracy, manifest.number_format)
        figures.append(_brief_accuracy(score, accuracy))
    if (time := manifest.speed) and time.cycles:
        facts["Time"] = f"{speed.frame_time(time)} on the NPU, as predicted; nothing ran on a board"
        figures.append(speed.frame_cost(time))
    if manifest.target and not manifest.target.chip.has_times:
        facts["Time"] = "; ".join([*figures[-1:] * bool(time), without_times(manifest.target.board)])
    if routes := _routes(manifest):
        facts["Routes"] = routes
    if accuracy and _advises_int16_layers(accuracy) and not manifest.lost_accuracy:  # else a warning has it
        facts["Advice"] = accuracy.advice[0]
    return Summary(_headline(manifest), ", ".join(figures), facts, *_next_step(manifest, out))


def _advises_int16_layers(accuracy: Accuracy) -> bool:
    layers = accuracy.int16_layers or accuracy.int16_if_refitted
    return bool(layers and accuracy.advice) and not accuracy.is_hybrid


def _headline(manifest: Manifest) -> str:
    findings = ["a check failed"] if manifest.failure else []
    if manifest.verdict == "accuracy-lost" and manifest.target:
        findings.append(f"accuracy is lost in {manifest.target.quantization}")
    if (count := len(manifest.doubts)) and not manifest.failure:
        findings.append("one doubt remains" if count == 1 else f"{count} doubts remain")
    gaps = [] if manifest.task else ["has no task"]
    gaps += [] if manifest.routes else ["wrote nothing for the board to run"]
    verdict = listed(findings).capitalize() if findings else "All checks hold"
    return f"{verdict}{';' if findings else ', but'} the run {listed(gaps)}" if gaps else verdict


def _pictures(accuracy: Accuracy, kind: str = "") -> str:
    return f"{accuracy.pictures} {kind}picture{'s' * (accuracy.pictures != 1)}"


def _accuracy(score: Score, accuracy: Accuracy, quantization: str) -> str:
    pictures = _pictures(accuracy, "unseen ")
    if accuracy.nothing_measured:
        return f"not measured, since the float model finds nothing in {pictures}"
    models = f"simulated {quantization} against float, on {pictures}"
    if score.agreement is None:
        return f"output error {wording.errors(score)}, {models}; an error is not accuracy"
    interval = " (95% interval {:.1%} to {:.1%})".format(*score.interval) if score.interval else ""
    steadier = "" if score.steadier is None else f" and {accuracy.steadier_metric} {score.steadier:.1%}"
    return f"{accuracy.metric} {score.agreement:.1%}{interval}{steadier}, {models}"


def _brief_accuracy(score: Score, accuracy: Accuracy) -> str:
    if accuracy.nothing_measured:
        return "accuracy not measured"
    if score.agreement is None:
        return f"{max(score.result_errors.values(), default=0):.1%} output error"
    return f"{score.agreement:.1%} agreement on {_pictures(accuracy)}"


def _routes(manifest: Manifest) -> str:
    return wording.routes_text(
        dict.fromkeys(manifest.routes) | losing_routes(manifest) | manifest.route_obstacles
    )


def _next_step(manifest: Manifest, out: Path) -> tuple[str, str | None]:
    """Returns the step that suits the verdict, and its command if it has one."""
    look = wording.try_command(out)
    if not ((accuracy := manifest.accuracy) and manifest.target):
        return _step_without_board(manifest, out)
    if manifest.failure:
        return "Mend what the failed check names. To see the results of this run on your photos", look
    if manifest.verdict == "accuracy-lost":
        if accuracy.int16_layers and not accuracy.is_hybrid:
            start = "Settle the doubts, and then convert" if manifest.doubts else "Convert"
            return (
                f"{start} it with the worst layers in int16",
                f"HYBRID=1 {wording.route_step('pegasus', manifest.target.facts, out)[1]}",
            )
        return "Follow the advice on the lost accuracy, and run the config again", None
    if manifest.doubts:
        return "Settle the doubts before you convert it. To see what it finds in your photos", look
    return wording.route_step(next(iter(manifest.routes)), manifest.target.facts, out)


def _step_without_board(manifest: Manifest, out: Path) -> tuple[str, str | None]:
    if manifest.failure:
        return "Mend what the failed check names, and run the config again", None
    if manifest.doubts:
        return "Settle the doubts, and run the config again", None
    return wording.inspect_step(manifest, out)


def findings(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Yields each warning after its kind: "warning", then "doubt", and last of all "lost"."""
    lost = manifest.lost_accuracy
    yield from (("warning", one) for one in manifest.warnings if one != lost and one not in manifest.doubts)
    yield from (("doubt", one) for one in manifest.doubts)
    if lost:
        yield "lost", lost
