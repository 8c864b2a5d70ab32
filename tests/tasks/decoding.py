"""Decoders for outputs that a test makes up."""

from dataclasses import replace

import numpy as np
import onnx

from pipeline.graph.runtime import model_of
from pipeline.tasks.decoder import find_decoder


def named(outputs):
    return {f"out{at}": np.asarray(output) for at, output in enumerate(outputs)}


def decoder_for(task, outputs, network, **changes):
    """The graph only passes the outputs on, so their values alone decide the form."""
    feeds = {f"in{at}": np.asarray(output) for at, output in enumerate(outputs)}
    kinds = {name: onnx.helper.np_dtype_to_tensor_dtype(value.dtype) for name, value in feeds.items()}
    nodes = [onnx.helper.make_node("Identity", [a], [b]) for a, b in zip(feeds, named(outputs), strict=True)]
    model = model_of(
        nodes, 13, {}, [onnx.helper.make_tensor_value_info(*port, None) for port in kinds.items()]
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in named(outputs))
    return replace(find_decoder(task, model, network, [feeds]), **changes)


def decoded(task, outputs, network, **changes):
    return decoder_for(task, outputs, network, **changes)(named(outputs))
