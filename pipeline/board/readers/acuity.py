"""Acuity's text files: the imported network, `nbg_meta.json`, `.quantize` and `inputmeta.yml`."""

import json
import re
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, ValidationError

from pipeline.board.readers.layers import LayerEntry, follow
from pipeline.board.readers.listing import (
    TYPE_NAMES,
    Direction,
    ListedTensor,
    Listing,
    Unreadable,
    counts_of,
    fixed_point_scale,
)
from pipeline.errors import quoted

JSON_START = re.compile(r'\s*\{\s*"')
YAML_KEY = re.compile(r"^(quantize_parameters|input_meta):", re.MULTILINE)

_NEWEST_ACUITY = 6
_QUANTIZE_VERSIONS = (None, 2)
_AGAIN = "copy it again, as UTF-8"

# Khadas's versions write one-element lists where later ones write numbers.
_ALONE = BeforeValidator(lambda value: value[0] if isinstance(value, list) and len(value) == 1 else value)
Schema = TypeVar("Schema", bound=BaseModel)


class _Numbers(BaseModel):
    qtype: str
    scale: Annotated[Annotated[float, Field(ge=0, allow_inf_nan=False)] | None, _ALONE] = None
    zero_point: Annotated[int | None, _ALONE] = None
    fl: Annotated[int | None, _ALONE] = None

    def fields(self) -> tuple[str, float | None, int | None]:
        dtype = TYPE_NAMES.get(self.qtype, self.qtype)
        if self.fl is not None:
            return dtype, fixed_point_scale(self.fl), 0
        return dtype, self.scale, self.zero_point


class _MetaPort(BaseModel):
    name: str
    shape: tuple[NonNegativeInt, ...]
    dtype: str | None = None
    quantize: _Numbers | None = None


class _Meta(BaseModel):
    Inputs: dict[str, _MetaPort] = Field(min_length=1)
    Outputs: dict[str, _MetaPort] = Field(min_length=1)


class _Network(BaseModel):
    MetaData: dict[str, Any]
    Layers: dict[str, LayerEntry]


class _Quantize(BaseModel):
    quantize_parameters: dict[str, Any] = Field(min_length=1)
    customized_quantize_layers: Any  # it follows the last entry, so a file without it is cut off


class _ListedPort(BaseModel):
    lid: str
    shape: tuple[NonNegativeInt, ...]
    preprocess: Any  # it follows the shape


class _Database(BaseModel):
    ports: list[_ListedPort] = Field(min_length=1)


class _InputMeta(BaseModel):
    databases: list[_Database] = Field(min_length=1)


def parse_json(text: str) -> Listing:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is cut off or not JSON ({error}); {_AGAIN}") from None
    if isinstance(document, dict) and "Layers" in document:
        return _network(_checked(_Network, document))
    if isinstance(document, dict) and "Inputs" in document:
        return _meta(_checked(_Meta, document))
    raise Unreadable('it has neither "Layers" nor "Inputs"; give the imported network or nbg_meta.json')


def parse_yaml(text: str) -> Listing:
    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise Unreadable(f"it is cut off or not YAML; {_AGAIN}") from None
    if isinstance(document, dict) and "input_meta" in document:
        databases = _checked(_InputMeta, document["input_meta"]).databases
        ports = [port for database in databases for port in database.ports]
        tensors = (ListedTensor("input", at, port.lid, _batched(port.shape)) for at, port in enumerate(ports))
        return Listing("inputmeta", tuple(tensors))
    entries = _checked(_Quantize, document).quantize_parameters
    if (version := document.get("version")) not in _QUANTIZE_VERSIONS:
        raise Unreadable(f"its format version {quoted(version)} is unknown; use nbg_meta.json or the .nb")
    return Listing("quantize", _activations(entries), version=version and str(version))


def _checked(schema: type[Schema], document: object) -> Schema:
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = quoted(".".join(map(str, first["loc"]))) if first["loc"] else "its top level"
        finding = "is missing" if first["type"] == "missing" else "is not as Acuity writes it"
        raise Unreadable(f"{where} {finding}, so the file is cut off or damaged; {_AGAIN}") from None


def _batched(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Acuity writes a free batch as 0, and compiles it as 1."""
    return tuple(length or 1 for length in shape[:1]) + shape[1:]


def _meta(meta: _Meta) -> Listing:
    sides: dict[Direction, dict[str, _MetaPort]] = {"input": meta.Inputs, "output": meta.Outputs}
    tensors = tuple(
        ListedTensor(side, index, port.name, _batched(port.shape), *_stored_as(port))
        for side, ports in sides.items()
        for index, port in enumerate(ports.values())
    )
    return Listing("nbg_meta", tensors, counts=counts_of(tensors))


def _stored_as(port: _MetaPort) -> tuple[str | None, float | None, int | None]:
    return port.quantize.fields() if port.quantize else (port.dtype, None, None)


def _network(network: _Network) -> Listing:
    version = str(network.MetaData.get("AcuityVersion", ""))
    major = re.fullmatch(r"([0-9]{1,3})(\..*)?", version)
    if not major or int(major[1]) > _NEWEST_ACUITY:
        raise Unreadable(f"its AcuityVersion {quoted(version)} is unknown; use nbg_meta.json or the .nb")
    layers = follow(network.Layers)
    by_lid = {layer.lid: layer for layer in layers}
    sides: tuple[Direction, ...] = ("input", "output")
    tensors = tuple(
        ListedTensor(side, index, by_lid[lid].name, by_lid[lid].shape)
        for side in sides
        for index, lid in enumerate(lid for lid, entry in network.Layers.items() if entry.op == side)
    )
    counts = counts_of(tensors)
    if not all(counts.values()):
        raise Unreadable(f"it has no input layer or no output layer, so it is damaged; {_AGAIN}")
    return Listing("acuity_json", tensors, version=version, counts=counts, layers=layers)


def _activations(entries: dict[str, Any]) -> tuple[ListedTensor, ...]:
    """Each layer's output, under the layer's id. Only the network's outputs can be told from the rest.

    An output is `attach_<layer>/out0_<n>`. A TensorFlow input is named so too, and is known by its name.
    """
    lids = {key[1:].rpartition(":")[0]: entry for key, entry in entries.items() if key.endswith(":out0")}
    tensors = []
    for lid, entry in lids.items():
        attached = re.fullmatch(r"attach_(.*)/out\d+_\d+", lid)
        is_output = attached and not attached[1].startswith("input")
        numbers = _checked(_Numbers, entry).fields()
        tensors.append(ListedTensor("output" if is_output else None, None, lid, None, *numbers))
    return tuple(tensors)
