"""What the terminal, the page and the new config say of a plan."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from pipeline.calibration.choose import spread
from pipeline.commands.plan.accuracy import Agreement
from pipeline.commands.plan.flow import Plan, value_of
from pipeline.commands.plan.points import Point, frontier
from pipeline.commands.plan.ranking import LEAST_KEPT
from pipeline.errors import listed, quoted
from pipeline.output.losses import LINE
from pipeline.report import console, speed, wording
from pipeline.report.summary import findings
from pipeline.targets.timing.advice import TUNING

HEADERS = ("Size", "Other trades", "Time on the NPU", "FPS", "Accuracy", "Model")
_ROWS = 8  # of ranked points, on the terminal


def rows(plan: Plan, most: int | None = None) -> list[tuple[str, ...]]:
    """Returns the frontier, with the full model first, and then the finalists."""
    full = plan.ranking.full
    ranked = [point for point in frontier(plan.ranking.points) if point != full]
    if most and len(ranked) >= most:
        ranked = [*spread(ranked[:-1], most - 2), ranked[-1]]
    return [
        (
            str(point.size),
            trades_of(point),
            speed.with_range(point.milliseconds, point.milliseconds_range),
            f"{point.frames_per_second:.0f}"
            if point.frames_per_second >= 10
            else f"{point.frames_per_second:.2g}",
            f"{point.accuracy:.1%}",
            kind_of(point) + ", chosen" * (point is plan.chosen),
        )
        for point in (full, *ranked, *plan.finalists)
    ]


def trades_of(point: Point) -> str:
    trade = point.trade
    parts = {
        "no Resize": trade.fits_on_host,
        "fast cut": trade.cuts_fast,
        f"Relus {trade.silu_to_relu:.0%}": trade.silu_to_relu,
        f"{len(trade.int16_layers)} in int16": trade.int16_layers,
    }
    return ", ".join(part for part, holds in parts.items() if holds) or "none"


def kind_of(point: Point) -> str:
    if point.run and point.run.target:
        return point.run.target.quantization
    return "estimate" if point.trade.silu_to_relu else "float"


def method(plan: Plan) -> str:
    measure, size = plan.ranking.measure, plan.ranking.full.size
    how = (
        f"with the float model at {size}, on {measure.pictures} pictures that calibration did not see"
        if isinstance(measure, Agreement)
        else f"on {measure.pictures} labelled pictures"
    )
    relus = " The figure for Relus is the share of the time that they save." * bool(plan.ranking.relus.most)
    return f"Accuracy is the {measure.metric} {how}.{relus} Times are predicted, and nothing ran on a board."


def facts(plan: Plan, point: Point) -> dict[str, str]:
    """Returns the figures of a finalist by their labels."""
    assert point.run and point.run.speed and point.run.score
    time, measure, full = point.run.speed, plan.ranking.measure, plan.ranking.full
    added = [_tuning(point), *(speed.price_text(price) for price in time.prices if price.what != TUNING)]
    against = (
        f"with the float model at {full.size}"
        if isinstance(measure, Agreement)
        else f"where the float model at {full.size} has {full.accuracy:.1%}"
    )
    host = point.host_milliseconds
    return {
        "Accuracy": f"{measure.metric} {point.accuracy:.1%} {against}, simulated in {point.run.number_format}",
        "Time": " ".join([f"{speed.frame_time(time)} on the NPU.", *added]),
        "Host": f"roughly {speed.time_text(host)} more to fit a frame and decode its outputs, which is "
        f"{host / (host + point.milliseconds):.0%} of the two together. In a stream it runs beside the NPU.",
    }


def _tuning(point: Point) -> str:
    if not (tuning := point.tuning):
        return "The model is not tuned."
    layers, time = max(tuning.layers_added, 0), speed.time_text(abs(tuning.milliseconds_added))
    start = f"Tuning added {layers or 'no'} layer{'s' * (layers != 1)}"
    if tuning.milliseconds_added < 0:
        return f"{start}, and yet saved {time}{' with its Relus' * bool(point.trade.silu_to_relu)}."
    return f"{start}, for {time}." if layers else f"{start}."


def changes(plan: Plan) -> list[str]:
    config = plan.given.config()

    def shown(value: object) -> str:
        return f"{len(value)} layers" if isinstance(value, list) else json.dumps(value)

    return [
        f"{key} is removed"
        if value is None
        else f"{key} = {shown(value)}" + (f" (was {shown(old)})" if (old := value_of(config, key)) else "")
        for key, value in plan.changes.items()
    ]


def warnings(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yields what the user should know of the chosen point, each after its kind as in a run's findings."""
    if not ((point := plan.chosen) and point.run):
        return
    rate, allowed, target = plan.frames_per_second, 1000 / plan.frames_per_second, plan.given.config().target
    if (slowest := point.milliseconds_range[1]) > allowed:
        yield (
            "warning",
            (
                f"A board may give as few as {1000 / slowest:.0f} frames a second. Measure it with "
                "`run_model --repeat` "
                f"and `prep board time`; if it falls short of {rate:g}, plan for a rate that is higher by as much."
            ),
        )
    if point.host_milliseconds > allowed:
        yield (
            "warning",
            f"The host's work may keep a stream under {rate:g} frames a second, whatever the NPU does.",
        )
    if point.accuracy < LINE * plan.ranking.full.accuracy:
        yield (
            "warning",
            (
                f"The results differ clearly from those at {plan.ranking.full.size}. "
                "Look at them with `prep try`, "
                "or score them on labels with `prep eval`."
            ),
        )
    if point.trade.int16_layers:
        yield "warning", "Only the pegasus route can carry layers in int16, so the new config gives no other."
    if target and target.routes == ["ksnn"]:
        yield (
            "warning",
            "KSNN takes no ranges and gets a model of its own, whose accuracy only `prep run` gives.",
        )
    yield from findings(point.run)


def out_of_reach(plan: Plan) -> str:
    ranking, point = plan.ranking, plan.fastest
    start = f"--fps: {plan.frames_per_second:g} frames a second are out of reach."
    if not (point and point.run and point.run.speed):
        return (
            f"{start} No finalist keeps {LEAST_KEPT:.0%} of the {ranking.measure.metric} and passes any "
            "target.min_agreement once it is quantized; `prep run` on the given config says what is lost."
        )
    target, time = plan.given.config().target, point.run.speed
    relus = (
        "more Relus would lose too much"
        if ranking.relus.most
        else "it has no SiLUs whose time Relus could save"
        if target and target.tune
        else "target.tune = false rules out Relus"
    )
    reasons = [ranking.limit or "faster finalists lost too much once they were quantized", relus]
    return " ".join(
        [
            f"{start} The model can reach {math.floor(10 * point.frames_per_second) / 10:g}, at {point.size}, "
            f"with a {ranking.measure.metric} of {point.accuracy:.1%}. It goes no faster because {listed(reasons)}.",
            f"Its time goes to: {speed.engine_shares(time)}.",
            *(speed.advice_text(gain, time) for gain in time.advice),
        ]
    )


def heading(plan: Plan) -> list[str]:
    """Returns the comment that opens the new config."""
    name = quoted(plan.given.path.name)
    start = f"`prep plan` wrote this from {name}, for {plan.frames_per_second:g} frames a second."
    lines = [f"{start} The comments below are from there.", *(f"- {one}" for one in changes(plan))]
    return [line.replace("\x7f", "\\u007f") for line in lines]


def headline(plan: Plan) -> str:
    rate = f"{plan.frames_per_second:g} frames a second"
    return f"{plan.chosen.size} reaches {rate}" if plan.chosen else f"{rate} are out of reach"


def next_command(output: Path) -> str:
    return wording.command("prep run", output)


def show(plan: Plan, output: Path, page: Path) -> None:
    with console.screen():
        console.table(HEADERS, rows(plan, _ROWS))
        console.say(method(plan), "dim")
        console.say()
        if plan.chosen:
            console.say(f"{headline(plan)}, as predicted.", "bold")
            for label, text in (
                facts(plan, plan.chosen) | {"Changes": "; ".join(changes(plan)) or "none"}
            ).items():
                console.say(f"{label + ':':<10}{text}", indent=10)
            for kind, text in warnings(plan):
                console.say(
                    text if kind == "lost" else f"{kind}: {text}",
                    "red" if kind == "lost" else "yellow",
                    indent=2,
                )
            console.say(f"\nWrote {output}, and the frontier is drawn in {page}. Next:")
            console.line(f"  {next_command(output)}")
        else:
            console.say(f"The frontier is drawn in {page}. No config was written.")


def print_json(plan: Plan, output: Path, page: Path) -> None:
    def fields(point: Point | None) -> dict[str, object] | None:
        if not point:
            return None
        trade, run = point.trade, point.run
        return {
            **vars(trade),
            "size": point.size._asdict(),
            **{name: value for name, value in vars(point).items() if name not in ("trade", "run")},
            "frames_per_second": point.frames_per_second,
            **({"prices": run.speed.prices, "verdict": run.verdict} if run and run.speed else {}),
        }

    console.print_json(
        {
            "frames_per_second": plan.frames_per_second,
            "metric": plan.ranking.measure.metric,
            "pictures": plan.ranking.measure.pictures,
            "full": fields(plan.ranking.full),
            "sizes": list(map(fields, plan.ranking.sizes)),
            "frontier": list(map(fields, frontier(plan.ranking.points))),
            "finalists": list(map(fields, plan.finalists)),
            "chosen": fields(plan.chosen),
            "fastest": fields(plan.fastest),
            "changes": plan.changes,
            "config": output if plan.chosen else None,
            "page": page,
            "warnings": [text for _, text in warnings(plan)],
        }
    )
