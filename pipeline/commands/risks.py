"""What may go wrong with a model on its way to the NPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.edit import Draft
from pipeline.graph.ports import ImageInput, axes_of
from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.stages import fold
from pipeline.stages.cut.ranges import range_warnings
from pipeline.stages.lower.convert import findings
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.plan import Planner
from pipeline.stages.size.walk import Stop
from pipeline.verify.samples import lengths_for, noise

Kind = Literal["model", "input", "free-axis", "baked-size", "operator", "range"]
# "mended": `prep run` sees to it. "config": it needs a key. "blocks": as it stands, `prep run` refuses it.
Level = Literal["blocks", "config", "mended"]


@dataclass(frozen=True)
class Risk:
    kind: Kind
    level: Level
    says: str
    nodes: tuple[str, ...] = ()
    evidence: str | None = None  # for an operator: whether the toolkit was seen to fail, or is documented to


def of_model(model: onnx.ModelProto) -> Iterator[Risk]:
    if len(model.graph.input) > 1:
        says = f"it has {len(model.graph.input)} inputs, and [target] takes a model whose only input is the image"
        yield Risk("input", "blocks", says)
    try:
        samples = [noise(model, lengths_for(model), 0)]
        Session(model)(samples[0])
        model = fold.apply(model).model
        yield from (Risk("range", "config", warning) for warning in range_warnings(model, samples))
    except (DoesNotRun, Refused) as reason:
        yield Risk("model", "blocks", f"it does not run in onnxruntime: {reason}")
    levels: dict[str, Level] = {"rewrite": "mended", "undecided": "config", "refuse": "blocks"}
    for found in findings(model):
        yield Risk(
            "operator", levels[found.action], f"{found.what}; {found.why}", found.nodes, found.evidence
        )


def of_size(model: onnx.ModelProto, image: ImageInput) -> Iterator[Risk]:
    axes = axes_of(model, image)
    lengths = {role: length for role in SIDES if isinstance(length := axes[role], int)}
    if "n" not in lengths:
        yield Risk("free-axis", "mended", f"{quoted(image.name)} has a free batch, which becomes 1")
    elif lengths["n"] != 1:
        says = f"{quoted(image.name)} has a batch of {lengths['n']}, and calibration needs 1; set input.batch = 1"
        yield Risk("input", "config", says)
    if free := [SIDES[role] for role in "hw" if role not in lengths]:
        keys = " and ".join(f"input.{side}" for side in free)
        says = (
            f"{quoted(image.name)} has a free {' and '.join(free)}, and the NPU runs fixed sizes; set {keys}"
        )
        yield Risk("free-axis", "config", says)
        return
    nodes: dict[str, list[str]] = {}
    try:
        for site in Planner(Draft(model).model, image, frozenset("hw")).baked_sites({"n": 1, **lengths}):
            nodes.setdefault(f"{site.node.op_type} {site.what} ({site.rule})", []).append(
                site.node.name or ""
            )
    except Stop as obstacle:
        yield Risk("baked-size", "config", f"its height and width cannot be changed: {obstacle}")
    for what, names in nodes.items():
        yield Risk(
            "baked-size", "mended", f"{what} is made for this size, and is rebuilt for another", tuple(names)
        )
