"""What in a model is made for its present height and width."""

from dataclasses import dataclass

import onnx

from pipeline.graph.edit import Draft
from pipeline.graph.ports import ImageInput
from pipeline.stages.size.plan import Lengths, Planner
from pipeline.stages.size.walk import Misfit, Unexplained


@dataclass(frozen=True)
class Baked:
    rebuilt: dict[str, tuple[str, ...]]  # the nodes, by what of them a new size rebuilds
    obstacle: str | None = None  # why no new size can be had


def survey(model: onnx.ModelProto, image: ImageInput, lengths: Lengths) -> Baked:
    planner = Planner(Draft(model).model, image, frozenset("hw"))
    try:
        try:
            walk = planner.walk(lengths, {**lengths, "h": 2 * lengths["h"], "w": 2 * lengths["w"]})
        except Misfit:
            walk = planner.walk(lengths, lengths)
            sites = [site for site in walk.sites if site.freed != "as is"]
        else:
            sites = [site for site in walk.sites if site.changed]
    except (Misfit, Unexplained) as stop:
        return Baked({}, str(stop))
    nodes: dict[str, list[str]] = {}
    for site in sites:
        nodes.setdefault(f"{site.node.op_type} {site.what} ({site.rule})", []).append(site.node.name or "")
    return Baked({what: tuple(names) for what, names in nodes.items()})
