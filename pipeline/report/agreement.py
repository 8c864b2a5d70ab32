"""What `prep eval` prints for pictures without labels."""

from collections.abc import Iterator

from pipeline.commands.agreement import Compared
from pipeline.errors import quoted
from pipeline.report import console


def print_json(result: Compared) -> None:
    console.print_json(
        {
            "metric": result.metric,
            "steadier_metric": result.steadier_metric,
            "scores": result.scores,
            "pictures": result.pictures,
            "calibrated_on": result.calibrated_on,
        }
        | result.models.settings
        | {"notes": result.notes, "warnings": result.warnings}
    )


def show(result: Compared) -> None:
    console.say(f"Against the float model, on {result.pictures} picture{'s' * (result.pictures > 1)}:")
    console.table(["", *result.models.titles[1:]], _rows(result))
    for note in result.notes:
        console.say(note)
    for warning in result.warnings:
        console.say(f"warning: {warning}", "yellow")


def _rows(result: Compared) -> Iterator[list[str]]:
    scores = list(result.scores.values())
    if result.metric:
        yield [result.metric, *(f"{score.agreement:.1%}" for score in scores)]
        yield ["95% interval", *("{:.1%} to {:.1%}".format(*score.interval or (0, 1)) for score in scores)]
    if result.steadier_metric:
        yield [result.steadier_metric, *(f"{score.steadier:.1%}" for score in scores)]
    errors = [score.errors | score.result_errors for score in scores]
    if result.metric:
        yield ["worst output's error", *(f"{max(one.values()):.1%}" for one in errors)]
    else:
        yield from (
            [f"error of {quoted(name)}", *(f"{one[name]:.1%}" for one in errors)] for name in errors[0]
        )
