"""One class for the whole picture. A lone score is that of class 1, against class 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.codegen.arithmetic import softmax
from pipeline.codegen.values import Value, concat, constant, first_picture, reshape
from pipeline.pictures.fit import Size
from pipeline.tasks.drawing import caption, class_colour
from pipeline.tasks.scores import ScoreKind, class_probe, kind_by_values
from pipeline.tasks.task import OutputSamples, Preset, Task, UnfitOutputs


@dataclass(frozen=True)
class ClassForm:
    output: int
    scores: ScoreKind


@dataclass(frozen=True, eq=False)
class Classes:
    """The five likeliest classes, best first."""

    classes: np.ndarray
    probabilities: np.ndarray


def _is_usual(sampled: OutputSamples) -> bool:
    first, *others = sampled.outputs
    return not others and first.ndim > 1 and first[:1].size > 1


def _find_form(sampled: OutputSamples) -> ClassForm:
    """The first output with a score for each class."""
    for place, output in enumerate(sampled.outputs):
        scores = output[:1] if output.ndim > 1 else output
        if scores.size and scores.squeeze().ndim <= 1 and output.dtype.kind == "f":
            kind = sampled.score_kinds[place] or kind_by_values([run[place] for run in sampled.runs])
            return ClassForm(place, kind)
    raise UnfitOutputs("1 x classes")


def _to_parts(form: ClassForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    output = outputs[form.output]
    scores = first_picture(output) if output.rank > 1 else output
    scores = reshape(scores, (1, scores.size))
    are_logits = form.scores == "logits"
    if scores.size == 1:
        scores = concat([constant(np.zeros((1, 1))) if are_logits else constant(1) - scores, scores], 1)
    return {"probabilities": softmax(scores, 1) if are_logits else scores}


def _to_result(parts: Sequence[np.ndarray], least: float) -> Classes:
    best = np.argsort(-parts[0][0], kind="stable")[:5]
    return Classes(best, parts[0][0, best])


def _agreement(reference: Sequence[Classes], got: Sequence[Classes]) -> float:
    return float(
        np.mean([one.classes[0] == other.classes[0] for one, other in zip(reference, got, strict=True)])
    )


def _lost_classes(reference: Sequence[Classes], got: Sequence[Classes]) -> list[int]:
    """Those that are the best class of three pictures or more in float, and of none in 8 bits."""
    wanted, found = ([int(result.classes[0]) for result in results] for results in (reference, got))
    return sorted(index for index in set(wanted) - set(found) if wanted.count(index) >= 3)


def _too_little(reference: Sequence[Classes]) -> str | None:
    return "sees only one class" if len({result.classes[0] for result in reference}) < 2 else None


def _describe(result: Classes) -> str:
    pairs = zip(result.classes[:3], result.probabilities, strict=False)
    return ", ".join(f"class {index} ({share:.0%})" for index, share in pairs)


def _draw(canvas: np.ndarray, result: Classes) -> None:
    best = int(result.classes[0])
    caption(canvas, f"{best}: {result.probabilities[0]:.0%}", 0, 0, class_colour(best))


def _probes(
    form: ClassForm, outputs: Sequence[np.ndarray], rng: np.random.Generator
) -> dict[int, np.ndarray]:
    scores = outputs[form.output]
    return (
        {form.output: class_probe(scores, int(np.argmax(scores.shape)), form.scores, rng)}
        if scores.size > 1
        else {}
    )


TASK = Task(
    name="classify",
    preset=Preset("many classifiers", 224, {"color": "rgb", "divide_by": 255, "fit": "stretch"}),
    is_usual=_is_usual,
    form=ClassForm,
    find_form=_find_form,
    to_parts=_to_parts,
    to_result=_to_result,
    host_decoder="classes",
    metric="top-1 agreement",
    agreement=_agreement,
    too_little=_too_little,
    lost_classes=_lost_classes,
    describe=_describe,
    draw=_draw,
    probes=_probes,
)
