"""Decoders for outputs that a test makes up."""

from dataclasses import replace

import numpy as np
import onnx

from pipeline.graph.runtime import model_of
from pipeline.tasks import decoder
from pipeline.tasks.recognise import sample_outputs


def named(outputs):
    return {f"out{at}": np.asarray(output) for at, output in enumerate(outputs)}


def sampled(outputs, network):
    """The graph only passes the outputs on, so their values alone decide the form."""
    feeds = {f"in{at}": np.asarray(output) for at, output in enumerate(outputs)}
    kinds = {name: onnx.helper.np_dtype_to_tensor_dtype(value.dtype) for name, value in feeds.items()}
    nodes = [onnx.helper.make_node("Identity", [a], [b]) for a, b in zip(feeds, named(outputs), strict=True)]
    model = model_of(
        nodes, 13, {}, [onnx.helper.make_tensor_value_info(*port, None) for port in kinds.items()]
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in named(outputs))
    return sample_outputs(model, network, [feeds])


def decoder_for(task, outputs, network, keys=None, **changes):
    return replace(decoder.decoder_for(task, replace(sampled(outputs, network), keys=keys or {})), **changes)


def decoded(task, outputs, network, **changes):
    return decoder_for(task, outputs, network, **changes)(named(outputs))
