"""The results of `prep board`, for the terminal."""

from collections.abc import Sequence

from pipeline.board import compare, dims
from pipeline.errors import quoted
from pipeline.graph.ports import shape_text
from pipeline.report.console import say, table


def print_dims(result: dims.Dims) -> None:
    reversed_listing = result.kind in ("log", "nb")
    rows = [("input", row) for row in result.inputs] + [("output", row) for row in result.outputs]
    table(
        [
            "",
            "tensor",
            "ONNX shape",
            "board should say",
            "it said" if reversed_listing else "file has",
            "verdict",
        ],
        (
            [
                side,
                row.name,
                shape_text(row.shape) if row.shape else "-",
                _sizes(row.sizes_of_dim),
                _said(row, reversed_listing),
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


def _said(row: dims.DimsRow, reversed_listing: bool) -> str:
    if row.said is None or row.said.shape is None:
        return "-"
    return _sizes(row.said.sizes_of_dim) if reversed_listing else shape_text(row.said.shape)


def _levels(error: float | None) -> str:
    return "-" if error is None else f"{error:.1f}" if error < 1e5 else f"{error:.0e}"
