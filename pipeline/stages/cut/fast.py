"""The last layers that are slow on the NPU, and that `cut = "fast"` leaves to the host."""

from collections.abc import Collection, Sequence

import onnx_ir as ir

from pipeline.graph.nodes import attribute, output_names
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.view import View
from pipeline.stages.cut import roles
from pipeline.stages.cut.ranges import ValueRange

WIDEST_LOGITS = 64  # over this range, one step of 8 bits moves a score by up to 0.06

_SLOW = frozenset({"Resize", "Sigmoid", "Transpose", "Upsample"})
_MAY_FOLLOW = (
    _SLOW | roles.REARRANGES | {"ArgMax", "Cast", "Concat", "LogSoftmax", "Slice", "Softmax", "Split"}
)


def slow_ending(view: View, leaving: Collection[ir.Node], samples: Sequence[Tensors]) -> set[ir.Node]:
    """Each Transpose, Resize and Sigmoid with only light work behind it, and that work. `leaving` go anyway."""
    light: set[ir.Node] = set()
    for node in filter(view.is_live, reversed(view.nodes)):
        is_last = all(
            reader in light or reader in leaving or not view.is_live(reader)
            for reader in view.readers_of(node)
        )
        is_first = not set(view.inputs).isdisjoint(view.live_reads(node))
        if is_last and not is_first and node.op_type in _MAY_FOLLOW and attribute(node, "mode") != "cubic":
            light.add(node)
    sigmoids = {view.live_reads(node)[0]: node for node in light if node.op_type == "Sigmoid"}
    spans = dict.fromkeys(sigmoids, ValueRange())
    for values in map(Session(view.model, sigmoids), samples) if sigmoids and samples else ():
        spans = {name: span.holding(values[name]) for name, span in spans.items()}
    wide = [sigmoids[name] for name, span in spans.items() if span.high - span.low > WIDEST_LOGITS]
    light -= view.upstream(output_names(node)[0] for node in wide)
    return light & view.downstream(node for node in light if node.op_type in _SLOW)
