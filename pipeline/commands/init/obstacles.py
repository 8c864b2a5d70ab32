"""Switches [target] off for a model that `prep run` would refuse to lower, and says which operator is the cause."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import onnx

from pipeline.commands.init.network import Network
from pipeline.config.template import Table
from pipeline.errors import Refused, and_more, listed, quoted
from pipeline.graph.ports import ImageInput
from pipeline.graph.runtime import DoesNotRun
from pipeline.stages import fold
from pipeline.stages.cut import stage as cut_stage
from pipeline.stages.lower.stage import findings
from pipeline.stages.lower.walk import Finding
from pipeline.stages.size import stage as size_stage
from pipeline.verify.samples import lengths_for, noise_in_range


def with_target_checked(
    tables: Sequence[Table], network: Network, image: ImageInput
) -> tuple[tuple[Table, ...], tuple[str, ...]]:
    """Returns the tables, and a warning if [target] had to be switched off."""
    target = next(table for table in tables if table.name == "target")
    if not (target.on and (refused := _obstacles(network, image))):
        return tuple(tables), ()
    operators = listed(list(dict.fromkeys(finding.op for finding in refused)))
    lines = [f"{one.op} {and_more(list(map(quoted, one.nodes)))} {one.predicate}." for one in refused]
    off = replace(
        target, on=False, why=f"off, since the toolkit cannot take this model's {operators}", comments=lines
    )
    warning = (
        f"[target] is commented out, since no board file can be made of this model: {' '.join(lines)} "
        "The config still runs the model in float, for `prep try` and `prep eval`. For the board, export the model "
        "without these operators, or end the NPU's part in front of them with outputs.cut."
    )
    return tuple(off if table is target else table for table in tables), (warning,)


def _obstacles(network: Network, image: ImageInput) -> list[Finding]:
    """Finds what lowering refuses in the part of the model that the config's cut leaves for the NPU."""
    with suppress(Refused, DoesNotRun):  # It is for `prep run` to report any other fault.
        if _refused(network.model):  # This quick look spares most models the rest.
            size = network.size
            sized = size_stage.apply(network.model, image, height=size.height, width=size.width, batch=1)
            model = fold.apply(sized.model).model
            return _refused(
                cut_stage.apply(model, "fast", noise_in_range(model, lengths_for(model), 1)).model
            )
    return []


def _refused(model: onnx.ModelProto) -> list[Finding]:
    return [finding for finding in findings(model) if finding.action == "refuse" and finding.op]
