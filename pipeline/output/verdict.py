"""The rules that lead from a run's measurements to its doubts, its verdict and the result of its gates."""

import math
from collections.abc import Iterator
from dataclasses import replace

from pipeline.errors import listed
from pipeline.output.losses import FAR_UNDER, LINE, Standing, by_measures, figures, standing
from pipeline.output.manifest import LOST, Accuracy, CalibrationRecord, Manifest, RunVerdict, Score
from pipeline.output.routes import losing_routes

MOST_UNSEEN = 32  # pictures that a run holds back
ONE_IN = 4  # at least one of so many pictures is held back

_LEAST_EVIDENCE = 3  # scenes
_FRAMES_PER_SCENE = 8  # so many further frames of a known scene tell as much as one new scene
_REACH = 0.10  # by which the agreement's interval may reach under a line
_FINDINGS = 3  # in one warning

_KEY = "calibration.images"
_BETTER_PICTURES = f"give {_KEY} that show what the model is for, and check [preprocess]"
_MORE_SCENES = (
    f"Give {ONE_IN * _LEAST_EVIDENCE} or more pictures of different scenes, or "
    f"{ONE_IN * _LEAST_EVIDENCE * _FRAMES_PER_SCENE} or more differing frames from a fixed camera."
)


def concluded(
    manifest: Manifest,
    *,
    has_calibration: bool,
    has_scorer: bool,
    min_agreement: float | None,
    min_fps: float | None = None,
) -> Manifest:
    """Adds the last doubts and warnings, the verdict and any failure. The keywords say what the config holds."""
    manifest = manifest.doubted([*_left_undone(manifest, has_calibration, has_scorer)])
    if (
        (accuracy := manifest.accuracy)
        and (score := manifest.score)
        and (calibration := manifest.calibration)
    ):
        doubts = [*_evidence_doubts(score, accuracy, calibration), *_route_doubts(score, manifest, accuracy)]
        warnings = [_known_scenes(calibration), _lost_accuracy(score, manifest, accuracy)]
        manifest = manifest.doubted(doubts).warned(filter(None, warnings))
    verdict: RunVerdict = "accuracy-lost" if manifest.lost_accuracy else "doubts" if manifest.doubts else "ok"
    failures = []
    if min_agreement is not None and (shortfall := _shortfall(manifest, min_agreement)):
        failures.append(f"target.min_agreement: {shortfall}")
    if min_fps is not None and (speed := manifest.speed) and speed.milliseconds_range:
        allowed = 1000 / min_fps
        if speed.cost > allowed:
            failures.append(_too_slow(speed.cost, min_fps))
        elif (slowest := speed.milliseconds_range[1]) > allowed:
            manifest = manifest.warned(
                [
                    f"target.min_fps: the prediction reaches {min_fps:g} frames a second, but a board may give "
                    f"as few as {1000 / slowest:.1f}. Measure it with `run_model --repeat` and `prep board time`."
                ]
            )
    return replace(manifest, verdict=verdict, failure="\n".join(failures) or None)


def _too_slow(milliseconds: float, min_fps: float) -> str:
    """A frame's time grows about as its pixels do, so each side must shrink by the root of the excess."""
    sides = math.sqrt(1000 / min_fps / milliseconds)
    return (
        f"target.min_fps: the NPU is predicted to give {1000 / milliseconds:.1f} frames a second, under "
        f"{min_fps:g}. The largest lever is the input's size: set input.height and input.width to "
        f"{max(1, math.floor(100 * sides))}% of theirs or less. `prep plan CONFIG --fps {min_fps:g}` weighs that "
        "against the other trades, and writes the most accurate config that is fast enough."
    )


def _left_undone(manifest: Manifest, has_calibration: bool, has_scorer: bool) -> Iterator[str]:
    """Yields the doubts about a run that set out for the board and did not get all the way."""
    if not manifest.target:
        if has_calibration:
            yield (
                "target: the config has no [target], so nothing was written for the board and 8 bits were not "
                'measured. Add [target] with board = "vim3".'
            )
        return
    if not has_calibration:
        yield (
            f"{_KEY}: without pictures, no converter scripts or model.tflite were written and 8 bits were not "
            "measured. Give 50 or more pictures or a video, here or with --images."
        )
    elif not manifest.accuracy:
        yield (
            "input: the model takes no single picture of a fixed size, so nothing was written for the board or "
            "measured. Set input.height and input.width."
        )
    elif not manifest.routes:
        way_out = (
            "Where they name an operator, cut the model in front of it with outputs.cut."
            if manifest.target.facts.needs_tflite
            else "Name other routes."
        )
        yield f"target.routes: none of these could be written, as the warnings explain. {way_out}"
    if not (manifest.task or has_scorer):
        yield (
            "outputs.task: without a task, prep cannot tell whether the results are right, and the board's "
            "programs decode nothing. Set outputs.task, or judge the outputs with your own outputs.scorer."
        )


def _evidence_doubts(score: Score, accuracy: Accuracy, calibration: CalibrationRecord) -> Iterator[str]:
    if accuracy.too_little:
        pictures = "the picture" if accuracy.pictures <= 1 else f"the {accuracy.pictures} pictures"
        yield (
            f"the float model {accuracy.too_little} in {pictures} measured, so the agreement says little; "
            f"{_BETTER_PICTURES}"
        )
    if thin := _thin_evidence(calibration):
        yield f"{_KEY}: {thin}"
    if standing(score) is Standing.UNCLEAR:
        yield (
            f"{_KEY}: {accuracy.metric} is {score.agreement:.1%} and {accuracy.steadier_metric} is "
            f"{score.steadier:.1%}, so only one of them reaches {LINE:.0%} and accuracy may be lost. "
            "Run `prep eval` on a few hundred pictures to settle it."
        )
    is_covered = thin or accuracy.too_little or standing(score) is not Standing.HOLDS  # by another message
    if not is_covered and (wide := _wide_interval(score, accuracy.pictures, LINE)):
        yield f"{_KEY}: {wide}"


def _thin_evidence(calibration: CalibrationRecord) -> str | None:
    """Words the finding and the way out, if the held-back pictures tell less than a few new scenes would."""
    count, scenes = len(calibration.unseen), calibration.unseen_scenes
    if scenes + (count - scenes) / _FRAMES_PER_SCENE >= _LEAST_EVIDENCE:
        return None
    if not count:
        measured = "the mirror image of the only picture"
    elif not scenes:
        measured = f"only {_counted(count, 'frame')} of the calibration's own scene"
    elif scenes == count:
        measured = f"only {_counted(count, 'picture')}"
    else:
        measured = f"{count} pictures that show only {_counted(scenes, 'new scene')}"
    return f"accuracy was measured on {measured}, which says little. {_MORE_SCENES}"


def _known_scenes(calibration: CalibrationRecord) -> str | None:
    """Returns the advice for a fixed camera, whose frames are evidence enough for that camera alone."""
    known, count = calibration.unseen_of_known_scenes, len(calibration.unseen)
    if 2 * known <= count or _thin_evidence(calibration):
        return None
    return (
        f"{_KEY}: {known} of the {count} held-back pictures show a scene that calibration saw too, so the "
        "accuracy holds for that scene. If the camera will see other places or other light, add pictures of them."
    )


def _wide_interval(score: Score, pictures: int, line: float) -> str | None:
    """Words the finding and the way out, if the agreement is over the line and its interval is well under it."""
    if score.agreement is None or not score.interval or (low := score.interval[0]) >= line - _REACH:
        return None
    if score.agreement == 1 and low > 0:  # the bound for n successes in a row is 0.025 ** (1 / n)
        factor = math.log(low) / math.log(line - _REACH)
    else:  # the margin shrinks with the square root of the count
        factor = ((score.agreement - low) / (score.agreement - line + _REACH)) ** 2
    needed = math.ceil(factor * pictures)
    way_out = (
        f"About {_counted(needed - pictures, 'more held-back picture')} would do, so give {ONE_IN * needed} in all."
        if needed <= MOST_UNSEEN
        else f"A run holds back at most {MOST_UNSEEN}, so run `prep eval` on about {needed} other pictures."
    )
    return (
        f"the agreement is {score.agreement:.1%} on {pictures} pictures, but it may be as low as {low:.0%}, well "
        f"under {line:.0%}. {way_out}"
    )


def _route_doubts(score: Score, manifest: Manifest, accuracy: Accuracy) -> Iterator[str]:
    """Yields one doubt for the routes that lose accuracy, where the recommended one keeps it."""
    if not (losing := losing_routes(manifest)) or standing(score) is Standing.LOST:
        return
    name = min(losing, key=lambda name: manifest.routes[name].score.agreement or 0)
    worst = manifest.routes[name].score
    finding = (
        losing[name]
        if by_measures(worst) is Standing.HOLDS
        else f"gives {figures(worst, accuracy.steadier_metric)}, and the line for lost accuracy is {LINE:.0%}"
    )
    best, others = next(iter(manifest.routes)), listed(list(losing), "or")
    yield f"target: the {name} route {finding}. Take the {best} route, and do not use {others}."


def _lost_accuracy(score: Score, manifest: Manifest, accuracy: Accuracy) -> str | None:
    """Returns the loud warning, if quantization costs enough for one."""
    if not manifest.target or standing(score) is not Standing.LOST:
        return None
    findings = list(score.lost[:_FINDINGS])
    if len(score.lost) > _FINDINGS:
        findings.append(f"manifest.json lists {len(score.lost) - _FINDINGS} more")
    if by_measures(score) is Standing.LOST:
        steadier = (
            "" if score.steadier is None else f", and {accuracy.steadier_metric} is {score.steadier:.1%}"
        )
        findings.insert(0, f"agreement with the float model is {score.agreement:.1%}{steadier}")
    has_better = standing(accuracy.delivered) is not Standing.LOST and not manifest.target.facts.needs_tflite
    advice = ["Remove target.routes, since another route does better."] if has_better else accuracy.advice
    return " ".join([f"{LOST} in {manifest.target.quantization}: {'; '.join(findings)}.", *advice])


def _shortfall(manifest: Manifest, least: float) -> str | None:
    """Returns why the gate fails, or None if it holds. A loss that was seen comes before thin evidence."""
    accuracy, calibration, target = manifest.accuracy, manifest.calibration, manifest.target
    if not (accuracy and calibration and target and (score := manifest.score)):
        return "nothing was measured, since the model takes no single picture of a fixed size; see the doubts"
    if accuracy.nothing_measured:
        return f"nothing was measured, since the float model finds nothing in the unseen pictures; {_BETTER_PICTURES}"
    findings = list(score.lost)
    if score.steadier is not None and score.steadier < (floor := min(least, LINE) - FAR_UNDER):
        findings.insert(0, f"its {accuracy.steadier_metric} is {score.steadier:.3f}, under {floor:g}")
    if (agreement := score.agreement or 0) < least:
        finding = f"the {target.quantization} model's agreement with the float model is {agreement:.3f}"
        findings.insert(0, f"{finding}, under {least:g}")
    if findings:
        return " ".join([f"{'; '.join(findings)}.", *accuracy.advice])
    if thin := _thin_evidence(calibration) or _wide_interval(score, accuracy.pictures, least):
        return f"{_KEY} gives too little evidence: {thin}"
    return None


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
