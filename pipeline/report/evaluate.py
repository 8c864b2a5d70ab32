"""What `prep eval` prints."""

from collections.abc import Iterator

from pipeline.commands.evaluate import Evaluated
from pipeline.errors import printable
from pipeline.labels.scores import METRICS
from pipeline.report import console, wording

Figures = dict[str, float | None]  # by model

_FEW = 500  # pictures


def _metrics(result: Evaluated) -> Iterator[tuple[str, Figures]]:
    """The task's own first."""
    for kind, scored in result.scored.items():
        yield METRICS[kind], {model: one.value for model, one in scored.items()}
        if kind != "classes":
            yield f"{METRICS[kind]}50", {model: one.ap50 for model, one in scored.items()}


def _classes(result: Evaluated) -> Iterator[tuple[int, str | None, int, Figures]]:
    """Each class that has labels, with its name and their count."""
    scored, names = result.scored[result.truth.kind], result.truth.data.categories
    for number, count in scored["float"].counts.items():
        name = printable(names.get(number, "")) or None
        yield number, name, count, {model: one.by_class[number] for model, one in scored.items()}


def print_json(result: Evaluated) -> None:
    absent = {"float": None, "quantized": None}
    main, *others = ({"metric": metric} | absent | figures for metric, figures in _metrics(result))
    classes = [
        {"class": number, "label": name, "count": count} | absent | figures
        for number, name, count, figures in _classes(result)
    ]
    console.print_json(
        main
        | {"classes": classes, "other_metrics": others, "pictures": len(result.truth.data.pictures)}
        | result.models.settings
        | {"notes": result.truth.data.notes, "warnings": result.warnings}
    )


def show(result: Evaluated) -> None:
    def cells(figures: Figures) -> list[str]:
        return [f"{value:.1%}" for value in figures.values()]

    models, data, kind = result.models, result.truth.data, result.truth.kind
    console.table(
        ["", f"{METRICS[kind]} of class", "pictures" if kind == "classes" else "objects", *models.titles],
        (
            [str(number), name or "", str(count), *cells(figures)]
            for number, name, count, figures in _classes(result)
        ),
    )
    console.say()
    for note in data.notes:
        console.say(note)
    count, thresholds = len(data.pictures), models.thresholds
    how = f", by pycocotools, with {wording.thresholds(*thresholds)}" if thresholds else ""
    console.say(f"\nOn {count} picture{'s' * (count > 1)}{how}:")
    console.table(["", *models.titles], ([metric, *cells(figures)] for metric, figures in _metrics(result)))
    if count < _FEW and len(models.runs) > 1:
        console.say("On so few pictures, a difference of a point or so can be chance.")
    for warning in result.warnings:
        console.say(f"warning: {warning}", "yellow")
