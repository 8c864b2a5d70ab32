"""What the terminal and the HTML page both say of a run."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from pipeline.errors import listed, printable
from pipeline.graph.ports import shape_text
from pipeline.output import paths
from pipeline.output.manifest import (
    Accuracy,
    Blame,
    Change,
    Check,
    Manifest,
    MesaShare,
    Port,
    Score,
    StageRecord,
    TfliteRecord,
)
from pipeline.targets.boards import Board, Target, is_adla

NOT_ACCURACY = (
    "An error is not accuracy: a small one can change a result, and a large one may not. "
    "Set outputs.task to measure the results themselves."
)
_REVERSED = "The board prints sizes_of_dim: the shape reversed. The bytes are not, so transpose nothing."
_CHANNELS_LAST = (
    f"The board has the axes of {paths.TFLITE}, with the channels last, and lists them in that order."
)


def command(start: str, *arguments: object) -> str:
    """The arguments are paths, never flags."""
    words = [printable(argument) for argument in arguments]
    return " ".join([start, *(shlex.quote(f"./{word}" if word.startswith("-") else word) for word in words)])


def thresholds(least_score: float, iou: float | None) -> str:
    return f"scores from {least_score:g}, " + (
        "with no NMS" if iou is None else f"after NMS at an IoU of {iou:g}"
    )


def next_steps(manifest: Manifest, out: Path) -> list[tuple[str, str]]:
    """Commands to type, each after what it is for."""
    if not (manifest.target and manifest.calibration):
        return [inspect_step(manifest, out)]
    look = ("See what it finds in your pictures", try_command(out))
    if manifest.failure:
        return [look]
    board, routes = manifest.target.facts, [*manifest.routes][:1] + ["tflite"] * ("tflite" in manifest.routes)
    checks = [("Try it in the vendor's acuitylite", command("prep convert", out))] if board.chip.npu else []
    if manifest.tflite and "tflite" not in manifest.routes:
        program = command("python3", out / paths.BOARD / "python/run_model.py", out / paths.TFLITE)
        checks.append((f"Check {paths.TFLITE} in LiteRT, on this machine", f"{program} --check"))
    return [
        *checks,
        *(route_step(name, board, out) for name in dict.fromkeys(routes)),
        (
            "Read how to run it on the board, from C or Python",
            command("cat", out / paths.BOARD / "README.md"),
        ),
        ("Explain what the board prints", command("prep board dims", out, "board.log")),
        look,
    ]


def route_step(route: str, board: Board, out: Path) -> tuple[str, str]:
    """Returns the first step along a route, and its command."""
    from pipeline.routes.listing import ROUTES  # It loads SciPy, which a run without routes does not need.

    start, *arguments = ROUTES[route].command(out)
    return ROUTES[route].purpose.format(vendor=board.vendor), command(str(start), *arguments)


def try_command(out: Path) -> str:
    return command("prep try", out, "photos") + " --save drawn"


def inspect_step(manifest: Manifest, out: Path) -> tuple[str, str]:
    """Returns the step after a run that wrote nothing for the board."""
    parts = {
        "[preprocess]": manifest.preprocessing,
        "[calibration]": manifest.calibration,
        "[target]": manifest.target,
    }
    missing = ", ".join(name for name, part in parts.items() if not part)
    purpose = f"Look at the result (for the toolkit's inputs, add {missing} to the config)"
    return purpose, command("prep inspect", out / paths.MODEL)


def tflite_lines(record: TfliteRecord) -> list[str]:
    checked = f"{paths.TFLITE}: {record.operators} operators, which match the simulation in LiteRT's reference kernels."
    return [checked, *([_mesa_share(record.mesa)] if record.mesa else []), *record.notes]


def _mesa_share(mesa: MesaShare) -> str:
    share = (
        f"On mainline Linux, Mesa's open driver would take {mesa.operators} of them, by its documented rules: "
        f"{mesa.multiply_adds:.0%} of the multiply-adds, in {mesa.parts} part{'s' * (mesa.parts != 1)}."
    )
    if mesa.left:
        share += f" It would leave {listed([f'{count} {op}' for op, count in mesa.left.items()])} to the CPU."
    if mesa.doubtful:
        share += (
            f" It has no code for the form of {mesa.doubtful} that it accepts, and may compute them wrongly."
        )
    return share


def port_headers(target: Target | None = None) -> tuple[str, ...]:
    listed_as = "On the board" if is_adla(target) else "sizes_of_dim"
    return "", "Name", "ONNX shape", "Layout", listed_as, "Stored as"


def order_note(target: Target | None = None) -> str:
    return _CHANNELS_LAST if is_adla(target) else _REVERSED


def port_rows(inputs: tuple[Port, ...], outputs: tuple[Port, ...]) -> list[tuple[str, ...]]:
    return [
        (
            direction,
            port.name,
            shape_text(port.shape),
            (port.layout or "").upper(),
            "(an axis is free)" if port.sizes_of_dim is None else ",".join(map(str, port.sizes_of_dim)),
            _stored_as(port),
        )
        for direction, ports in (("input", inputs), ("output", outputs))
        for port in ports
    ]


def _stored_as(port: Port) -> str:
    if not (encoding := port.encoding):
        return port.dtype
    if encoding.dtype == "uint8":
        return f"uint8, scale {encoding.scale:.3g}, zero {encoding.zero_point}"
    return f"{encoding.dtype}, fl {encoding.fl}"


def summary(stage: StageRecord) -> str:
    return stage.notes[0] if stage.notes else "nothing to do" if stage.claim == "unchanged" else ""


def changed(change: Change) -> str:
    values = (
        f"{change.before} stays" if change.before == change.after else f"{change.before} -> {change.after}"
    )
    return f"{change.node} {change.what}: {values} ({change.rule})"


def measured(check: Check, *, with_limit: bool = True) -> str:
    if not check.difference:
        return "" if check.difference is None else "0"
    return f"{check.difference:.1e}" + (f" (limit {check.tolerance:g})" if with_limit else "")


def accuracy_headers(accuracy: Accuracy) -> tuple[str, ...]:
    metric = f"{accuracy.metric} (95% interval)" if accuracy.metric else "Agreement"
    return "Model", metric, *filter(None, [accuracy.steadier_metric]), "Output error"


def accuracy_rows(accuracy: Accuracy, target: Target | None) -> list[tuple[str, ...]]:
    def steadier(score: Score) -> list[str]:
        if not accuracy.steadier_metric:
            return []
        return ["" if score.steadier is None else f"{score.steadier:.1%}"]

    takers = [name for name in ("legacy", "pegasus") if target and name in target.facts.routes]
    scores = {
        "untuned": accuracy.plain,
        f"tuned, with ranges.json ({', '.join(takers)})" if takers else "tuned": accuracy.tuned,
        "tuned for KSNN": accuracy.tuned_without_ranges,
        f"{paths.TFLITE}, in LiteRT": accuracy.tflite,
    }
    return [
        (name, agreement(score), *steadier(score), errors(score)) for name, score in scores.items() if score
    ]


def blames(accuracy: Accuracy) -> list[tuple[str, tuple[Blame, ...]]]:
    """Returns each ranking of tensors after the error that it divides. The delivered model's comes last."""
    tuned = [("the error that is left after tuning", accuracy.blame_tuned)] if accuracy.tuned else []
    return [("the untuned error", accuracy.blame), *tuned]


def agreement(score: Score) -> str:
    if score.agreement is None or score.interval is None:
        return "no task"
    return f"{score.agreement:.1%} ({score.interval[0]:.1%} to {score.interval[1]:.1%})"


def errors(score: Score) -> str:
    """Returns the range of the outputs' errors. Without a task, they are those of the results behind the tail."""
    values = (score.errors if score.agreement is not None else score.result_errors).values()
    low, high = min(values, default=0), max(values, default=0)
    return f"{low:.1%} to {high:.1%}" if len(values) > 1 else f"{high:.1%}"


def routes_text(obstacles: Mapping[str, str | None]) -> str:
    """Lists the routes that have no obstacle, and then the others under theirs."""
    names: dict[str | None, list[str]] = {}
    for name, why in obstacles.items():
        names.setdefault(why, []).append(name)
    working = names.pop(None, None)
    others = [f"{listed(blocked, 'or')} ({why})" for why, blocked in names.items()]
    if working:
        return "; not ".join([listed(working), *others])
    return f"none works as it is: not {'; not '.join(others)}" if others else ""
