"""Tells, after an unforeseen error in a stage, a damaged model from a fault in prep."""

import onnx

from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.verify.samples import lengths_for, noise


def is_damaged(model: onnx.ModelProto) -> bool:
    try:
        Session(model)(noise(model, lengths_for(model), 0))
    except DoesNotRun:
        return True
    return False
