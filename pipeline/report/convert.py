"""What `prep convert` prints."""

from pipeline.acuitylite.quantized import Measured
from pipeline.commands.convert import Converted
from pipeline.output.manifest import Score
from pipeline.report import console, wording
from pipeline.report.speed import print_speed

_REMAINS = {
    "doubts": "the doubts of `prep run` remain",
    "accuracy-lost": "accuracy is lost, as `prep run` said",
}


def show(result: Converted) -> None:
    console.table(
        ("step", "acuitylite", "check", "difference", "limit"),
        (
            (
                "" if index else step.name,
                "" if index else step.acuitylite,
                check.says,
                *("" if value is None else f"{value:.2g}" for value in (check.difference, check.tolerance)),
            )
            for step in result.steps
            for index, check in enumerate(step.checks)
        ),
    )
    if result.accuracy:
        _accuracy(result.model, result.accuracy)
    if result.nb:
        console.say()
        console.table(
            ("model.nb", "sizes_of_dim", "type", "scale", "zero point"),
            (
                (
                    f"{tensor.direction} {tensor.index}",
                    ",".join(map(str, tensor.sizes_of_dim or ())),
                    tensor.dtype or "",
                    *("" if value is None else f"{value:.6g}" for value in (tensor.scale, tensor.zero_point)),
                )
                for tensor in (*result.inputs, *result.outputs)
            ),
        )
    print_speed(result.speed)
    if result.simulator and result.simulator.host_code:
        console.say("\nOn the simulator, `c/run_model --check` prints for board/input0.png:")
        for line in result.simulator.host_code.printed:
            console.say(f"  {line}")
    console.say()
    for warning in result.warnings:
        console.say(f"warning: {warning}", "yellow")
    if result.kept:
        console.say(f"The earlier folder held other files, and is now {result.kept}")
    written = f"Wrote {result.nb or result.folder}"
    if result.run_verdict in _REMAINS:
        console.say(
            f"The conversion is right, but {_REMAINS[result.run_verdict]}; see report.html. {written}",
            "yellow",
        )
    else:
        console.say(f"All checks hold. {written}", "green")
    if result.note:
        console.say(result.note)
    if result.dumps:
        console.say(f"Next: {wording.command('prep board compare', result.folder.parent, result.dumps)}")


def _accuracy(model: str, measured: Measured) -> None:
    def row(name: str, score: Score) -> list[str]:
        agreement = [] if score.agreement is None else [f"{score.agreement:.1%}"]
        return [name, *agreement, f"{max(score.errors.values()):.1%}"]

    console.say(
        f"\n{model}, quantized, against the float model on {measured.pictures} of the calibration pictures:"
    )
    console.table(
        ("", *filter(None, [measured.metric]), "worst output's error"),
        (row("acuitylite", measured.acuitylite), row("prep's simulation", measured.simulation)),
    )
