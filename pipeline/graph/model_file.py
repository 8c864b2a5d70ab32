"""Reads an ONNX file with its external weights, or says what the file is instead."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from pipeline import limits
from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.ports import graphs

_CHECKPOINT = "a PyTorch checkpoint or an archive; export it with torch.onnx.export, or unpack it"
# Offset, bytes there, and what a file that has them is.
_OTHER_FILES = (
    (0, b"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"),
    (0, b"PK\x03\x04", _CHECKPOINT),
    (0, b"\x80\x02", _CHECKPOINT),
    (4, b"TFL3", "a TensorFlow Lite model; convert it with tf2onnx"),
    (0, b"\x89HDF", "a Keras model; convert it with tf2onnx"),
    (0, b"VPMN", "a compiled .nb file; give the ONNX file that it was made from"),
    (4, b"ADLA", "a compiled .adla file; give the ONNX file that it was made from"),
    (0, b"<", "a web page; download the raw file"),
)
_SMALLER = "this NPU needs a far smaller model"


def read_model(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        beside = sorted(file.name for file in path.parent.glob("*.onnx"))
        way_out = nearest(path.name, beside) if beside else "give the path of an ONNX file"
        raise Refused(f"model {quoted(path)}: no such file; {way_out}")
    limits.require_within(quoted(path), path.stat().st_size, limits.MODEL_BYTES, "bytes", _SMALLER)
    data = path.read_bytes()
    for offset, magic, what in _OTHER_FILES:
        if data.startswith(magic, offset):
            raise Refused(f"model {quoted(path)} is not ONNX but {what}")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        model.Clear()
    if not (model.graph.output and model.opset_import and _names_are_text(model)):
        raise Refused(
            f"model {quoted(path)} ({len(data)} bytes) is cut off, damaged or not an ONNX file; "
            "download or export it again"
        )
    _read_external_weights(model, path)
    return model


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """The weights, and the tensors that nodes hold as attributes."""
    for graph in graphs(model.graph):
        yield from graph.initializer
        for node in graph.node:
            yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _names_are_text(model: onnx.ModelProto) -> bool:
    """protobuf hands out a string that is not UTF-8 as bytes."""
    graph = model.graph
    names = [item.name for item in (graph, *graph.input, *graph.output, *graph.initializer)]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
    return all(isinstance(name, str) for name in names)


def _read_external_weights(model: onnx.ModelProto, path: Path) -> None:
    folder = path.parent.resolve()
    locations = {
        entry.value
        for tensor in stored_tensors(model)
        if uses_external_data(tensor)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for location in sorted(locations):
        where = f"model {quoted(path)}: its weights file {quoted(location)}"
        if not (folder / location).resolve().is_relative_to(folder):
            raise Refused(
                f"{where} lies outside the model's folder; save the model with its weights beside it"
            )
        if not (folder / location).is_file():
            raise Refused(f"{where} is missing; put it beside the model")
    total = path.stat().st_size + sum((folder / location).stat().st_size for location in locations)
    limits.require_within(f"{quoted(path)} with its weights", total, limits.MODEL_BYTES, "bytes", _SMALLER)
    try:
        load_external_data_for_model(model, str(folder))
    except (ValueError, onnx.checker.ValidationError) as error:
        files = ", ".join(map(quoted, sorted(locations)))
        raise Refused(
            f"model {quoted(path)}: its weights cannot be read from {files} ({error}); copy them again"
        ) from None
