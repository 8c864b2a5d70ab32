"""The results of `prep board`, for the terminal."""

from collections.abc import Sequence

from pipeline.board import compare, dims
from pipeline.board.measured_time import NPU, MeasuredTime
from pipeline.errors import quoted
from pipeline.graph.ports import shape_text
from pipeline.report.console import say, table
from pipeline.report.speed import time_text, with_range


def print_dims(result: dims.Dims) -> None:
    rows = [("input", row) for row in result.inputs] + [("output", row) for row in result.outputs]
    table(
        [
            "",
            "tensor",
            "ONNX shape",
            "board should say",
            "it said" if result.kind in ("log", "nb") else "file has",
            "verdict",
        ],
        (
            [
                side,
                row.name,
                shape_text(row.shape) if row.shape else "-",
                _sizes(row.sizes_of_dim),
                _said(row, result),
                row.explanation,
            ]
            for side, row in rows
        ),
    )
    details = []
    if first := result.first_difference:
        details.append(
            f"The first layer that differs is {quoted(first.layer)} ({first.op}): "
            f"{shape_text(first.shape)}, where the model's {quoted(first.tensor)} is "
            f"{shape_text(first.onnx_shape)}. The JSON is NHWC inside."
        )
    for _, row in rows:
        if row.suspects:
            details.append(f"Nodes that could give {quoted(row.name)} that size:")
            details += [f"  {suspect.node}: {suspect.why}" for suspect in row.suspects]
    _conclude(result, details)


def print_comparison(result: compare.Comparison) -> None:
    table(
        ["dump", "output", "RMS error", "largest", "verdict"],
        (
            [row.file, row.output, _levels(row.rms_error), _levels(row.largest_error), row.verdict]
            for row in result.outputs
        ),
    )
    say("Errors are in levels (LSB) of each output, once a named mistake is allowed for.", "dim")
    _conclude(result, [])


def _conclude(result: dims.Dims | compare.Comparison, details: Sequence[str]) -> None:
    say()
    say(f"{result.cause}: {result.summary}", "bold green" if result.cause == "match" else "bold red")
    for line in details:
        say(line)
    if result.fix:
        say(f"{'Try' if result.cause == 'unknown' else 'Fix'}: {result.fix}")
    for note in result.notes:
        say(f"Note: {note}", "yellow")


def _sizes(sizes: Sequence[int] | None) -> str:
    return ",".join(map(str, sizes)) if sizes else "-"


def _said(row: dims.DimsRow, result: dims.Dims) -> str:
    if row.said is None or row.said.shape is None:
        return "-"
    if result.is_reversed:
        return _sizes(row.said.sizes_of_dim)
    return _sizes(row.said.shape) if result.kind == "log" else shape_text(row.said.shape)


def _levels(error: float | None) -> str:
    return "-" if error is None else f"{error:.1f}" if error < 1e5 else f"{error:.0e}"


_TIME_FINDINGS = {
    "within": "The NPU's time is within the predicted range.",
    "slower": (
        "The NPU takes longer than predicted. Its step includes copying the tensors, which nnsdk and Python do slowly. "
        "Also check that this folder's model ran, in its number format, and that the board is not hot or busy."
    ),
    "faster": "The NPU takes less time than predicted. Check that the .nb was made from this folder.",
    "no-prediction": "prep predicts no time for this board, so there is nothing to compare these with.",
    "not-on-the-npu": "The log says that the network ran on the CPU, without a delegate, so the times do not compare.",
}


def print_time(result: MeasuredTime) -> None:
    predicted = (
        {} if result.predicted is None else {NPU: with_range(result.predicted, result.predicted_range)}
    )
    steps = result.steps | {"total": result.total}
    table(
        ("Step", "Measured", "Predicted"),
        ((name, time_text(time), predicted.get(name, "")) for name, time in steps.items()),
    )
    say(_TIME_FINDINGS[result.finding], "green" if result.finding == "within" else "yellow")
    # In a stream, the tail and decoding share a thread.
    threads = {
        "fitting": steps["fitting"],
        "the NPU": steps[NPU],
        "decoding": steps["tail"] + steps["decoding"],
    }
    if (slowest := max(threads.values())) > 0:
        say(
            f"That is {1000 / result.total:.1f} frames a second. In a stream the steps overlap, and "
            f"{max(threads, key=threads.__getitem__)} then limits it to {1000 / slowest:.1f}."
        )
    for note in result.notes:
        say(f"note: {note}")
