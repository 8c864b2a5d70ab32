"""Rebuilds the indices with which a ScatterND assigns to every row of a flattened map, as in `out[..., :2] = xy`."""

import numpy as np

from pipeline.stages.size.axes import moves, new
from pipeline.stages.size.walk import SizeWalk, SpanningConstant


def rebuild_row_numbers(walk: SizeWalk, span: SpanningConstant) -> bool:
    """Notes the site, if each component either counts along one whole axis or ignores all that move."""
    flattened = any(moves(axis) and (len(axis) > 1 or axis[0].levels) for axis in span.shape)
    if (span.node.op_type, span.slot) != ("ScatterND", 1) or not flattened:
        return False
    lead = span.shape[:-1]
    before, after = np.indices(span.values.shape[:-1]), np.indices([new(axis) for axis in lead])
    first = tuple(slice(1 if moves(axis) else None) for axis in lead)
    result = np.empty([new(axis) for axis in span.shape], span.values.dtype)
    for component in range(result.shape[-1]):
        values = span.values[..., component]
        if component < len(lead) and np.array_equal(values, before[component]):
            result[..., component] = after[component]
        elif (values == values[first]).all():
            result[..., component] = values[first]
        else:
            return False
    walk.note(
        span.node, span.slot, "indices", "the number of each row", (span.values, result), span.shape, span
    )
    return True
