"""In an export that holds NMS or TopK: the tensors that hold all candidates, before the model chooses among them."""

from collections.abc import Collection, Iterator, Sequence

import onnx
import onnx_ir as ir

from pipeline.graph.nodes import input_names, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import static
from pipeline.graph.view import View

# What follows these has no fixed shape, so the board cannot run it.
SUPPRESSING = ops_with(Trait.SIZED_BY_RESULT)
CHOOSING = SUPPRESSING | {"TopK"}

_REARRANGING = ops_with(Trait.RESHAPES) | {"Cast", "Identity", "Transpose"}
_TRIED = 6  # of the tensors that the choice reads nothing beside


def choices(view: View, operators: Collection[str]) -> list[ir.Node]:
    return [node for node in view.nodes if node.op_type in operators and view.is_live(node)]


def tables(view: View, operators: Collection[str]) -> Iterator[list[str]]:
    """Each tensor through which alone the chosen rows depend on the picture, with the outputs that are not chosen.

    The last comes first.
    """
    behind = view.downstream(choices(view, operators))
    chosen = [name for name in view.outputs if view.producer(name) in behind]
    others, tried = [name for name in view.outputs if name not in chosen], 0
    before = view.upstream(chosen) - behind
    for name in (name for node in reversed(view.nodes) if node in before for name in output_names(node)):
        shape = static(view.shapes.get(name))
        if name in view.live and shape and len(shape) == 3 and _is_only_way(view, name, chosen):
            yield [name, *others]
            if (tried := tried + 1) == _TRIED:
                return


def _is_only_way(view: View, through: str, outputs: Sequence[str]) -> bool:
    seen, waiting = {through}, list(outputs)
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            if (node := view.producer(name)) is None:
                return False
            waiting += view.live_reads(node)
    return True


def boxes_and_scores(view: View) -> Iterator[list[str]]:
    """Yields the boxes and the scores that a model's only NMS reads, if no other choice comes before it.

    An NMS that gets only each box's best score is told nothing of the classes, so the scores of all classes come first.
    """
    behind = view.downstream(choices(view, SUPPRESSING))
    if (node := _only_nms(view)) and all(view.producer(name) not in behind for name in input_names(node)[:2]):
        boxes, scores = input_names(node)[:2]
        boxes = _without_class_offsets(view, boxes)
        if (best := view.producer(view.origin(scores, _REARRANGING))) and best.op_type == "ReduceMax":
            yield [boxes, input_names(best)[0]]
        yield [boxes, scores]


def _without_class_offsets(view: View, boxes: str) -> str:
    """Exporters add a multiple of the class number to each box, so that one NMS keeps the classes apart."""
    node = view.producer(view.origin(boxes, _REARRANGING))
    terms = view.live_reads(node) if node and node.op_type == "Add" else []
    plain = [name for name in terms if all(one.op_type != "ArgMax" for one in view.upstream([name]))]
    return plain[0] if len(terms) == 2 and len(plain) == 1 else boxes


def nms_overlap(view: View) -> float | None:
    """The IoU of a model's only NMS."""
    names = input_names(node) if (node := _only_nms(view)) else []
    value = view.constant(names[3]) if len(names) > 3 else None
    return None if value is None else round(float(value.item()), 6)


def _only_nms(view: View) -> ir.Node | None:
    nodes = choices(view, {"NonMaxSuppression"})
    return nodes[0] if len(nodes) == 1 else None


def up_to(view: View, tensors: Sequence[str]) -> onnx.ModelProto:
    """The model with these outputs in the place of its own."""
    graph = view.model.graph
    declared = {info.name: info for info in (*graph.value_info, *graph.input, *graph.output)}
    outputs = [declared.get(name, onnx.ValueInfoProto(name=name)) for name in tensors]
    return view.extract(view.upstream(tensors), graph.input, outputs)
