#!/usr/bin/env python3
"""Writes prep's tuned ranges into the .quantize file of an Acuity toolkit.

    python3 write_ranges.py ranges.json nodes.json model.json model.quantize
    python3 write_ranges.py manifest.json nodes.json model.json model.quantize --int16

nodes.json lists the ONNX model's nodes, and model.json is the toolkit's import of that model. If a range
finds no layer, model.quantize stays as it was and the exit status is 1. With --int16 it writes the
manifest's int16_layers instead, as the list that the toolkit's hybrid mode takes.

This file runs on the toolkit's machine: it keeps to Python 3.6 and the standard library.
"""

# ruff: noqa: UP006, UP035, UP045

import json
import math
import os
import re
import struct
import sys
from collections import defaultdict
from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set

WEIGHTED_LAYERS = {"convolution", "conv1d", "deconvolution", "fullconnect"}
# With a constant, behind a weighted layer, these can vanish into its bias or its weights.
SHIFTS, GAINS = {"Add", "Sub"}, {"BatchNormalization", "Mul", "Div"}
# Layers that an importer may make up, or join from several nodes. They compute nothing.
INSERTED = {"permute", "reshape", "shuffle", "dtype_converter", "variable", "output"}


class Mismatch(Exception):
    """The files do not belong together."""


class Entries:
    """The text of a .quantize file. Only numbers are replaced, so each version's file keeps its form."""

    def __init__(self, text: str) -> None:
        self.parts = re.split(r"""(?ms)(^ +(?:\? )?(?:'@(?:[^']|'')*'|"@(?:[^"\\]|\\.)*")|^\w+:)""", text)
        self.place: Dict[str, int] = {}
        section = ""
        for at in range(1, len(self.parts), 2):
            if not self.parts[at].startswith(" "):
                section = self.parts[at]
            elif section == "quantize_parameters:":
                self.place[_unquoted(self.parts[at].lstrip(" ?"))] = at + 1

    def get(self, key: str, field: str) -> Optional[str]:
        found = re.search(self._field(field), self.parts[self.place[key]]) if key in self.place else None
        return found.group(2) if found else None

    def encoding(self, key: str) -> List[Optional[str]]:
        return [self.get(key, field) for field in ("qtype", "scale", "zero_point", "fl")]

    def is_quantized(self, key: str) -> bool:
        return any(self.encoding(key)[1:])

    def set_range(self, key: str, limits: Sequence[float]) -> None:
        low, high = map(float, limits)
        qtype = self.get(key, "qtype")
        if qtype == "u8" and self.get(key, "scale"):
            low, high = min(low, 0.0), max(high, 0.0)
            scale = _float32((high - low) / 255) or 1.0
            self._set(key, scale=scale, zero_point=round(-low / scale))
        elif qtype in ("i8", "i16") and self.get(key, "fl"):
            largest = max(-low, high)
            self._set(key, fl=int(qtype[1:]) - 1 - math.ceil(math.log2(largest)) if largest else 0)
        else:
            raise Mismatch(f"{key} is neither affine uint8 nor fixed point")
        self._set(key, min_value=low, max_value=high)

    def set_bias(self, key: str, source: str, weight: str) -> None:
        """A bias counts in steps of its layer's input scale times the weights'."""
        field = "scale" if self.get(key, "scale") else "fl"
        first, second = self.get(source, field), self.get(weight, field)
        if first is None or second is None:
            return
        if field == "scale":
            step = _float32(float(first) * float(second))
            self._set(key, scale=step)
        else:
            step = 2.0 ** -(int(first) + int(second))
            self._set(key, fl=int(first) + int(second))
        steps = 2 ** (63 if self.get(key, "qtype") == "i64" else 31)
        self._set(key, min_value=-steps * step, max_value=(steps - 1) * step)

    def _set(self, key: str, **values: float) -> None:
        for field, value in values.items():
            number = re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # YAML 1.1 reads 1e-05 as text
            at = self.place[key]
            self.parts[at] = re.sub(self._field(field), r"\g<1>" + number, self.parts[at], count=1)

    @staticmethod
    def _field(name: str) -> str:
        """Khadas's files hold a one-element list where acuitylite's hold a number."""
        return r"(\b" + name + r":(?:\s+- +| +\[? *))([-+.\w]+)"


def _unquoted(key: str) -> str:
    if key.startswith("'"):
        return re.sub(r"\n +", " ", key[1:-1]).replace("''", "'")
    text = re.sub(r"\n +", " ", re.sub(r"\\\n +(?:\\( ))?", r"\1", key[1:-1]))
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape")


def _float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def _loose(name: str) -> str:
    """Each version replaces other characters of a name."""
    return re.sub(r"[^A-Za-z0-9]", "_", name).lstrip("_")


def layer_of(port: str) -> str:
    """A port reads `@<layer id>:out0`."""
    return port[1:].rpartition(":")[0]


class Match:
    """Which port of the toolkit's network carries which ONNX tensor."""

    def __init__(self, nodes: Sequence[Dict[str, Any]], layers: Dict[str, Any]) -> None:
        self.layers = layers
        self.writer = {name: node for node in nodes for name in node["outputs"]}
        self.readers: Dict[str, List[Dict[str, Any]]] = defaultdict(list)
        for node in nodes:
            for name in node["inputs"]:
                self.readers[name].append(node)
        self.port: Dict[str, str] = {}
        self.weights: Dict[str, Optional[str]] = {}  # a layer's id; None where the toolkit rescaled them
        self.claimed: Set[str] = set()
        named = self._by_name()
        # A layer is named after its output tensor, or in older versions after its operator and node.
        spellings = [
            [node["outputs"][0] for node in nodes],
            [node["op"] + "_" + (node["name"] or node["outputs"][0]) for node in nodes],
        ]
        names = max(spellings, key=lambda names: sum(_loose(name) in named for name in names))
        for node, name in zip(nodes, names):  # noqa: B905
            if node["op"] == "Input":
                self._claim(node, [lid for lid, layer in layers.items() if layer["op"] == "input"], name)
            else:
                self._claim(node, named.get(_loose(name), []), name)
        for node in nodes:
            self._claim_nameless(node)
        for node in nodes:
            self._follow_fold(node)

    def _by_name(self) -> Dict[str, List[str]]:
        named: Dict[str, List[str]] = defaultdict(list)
        for lid, layer in self.layers.items():
            stem = re.sub(r"_?\d+$", "", lid)
            if layer["op"] in ("input", "output", "variable", "dtype_converter") or stem.endswith(
                "_acuity_mark_perm"
            ):
                continue
            stems = [re.sub(r"_?\d+_" + re.escape(layer["op"]) + "$", "", stem)]  # as a Clip becomes relun
            stems.append(stem)  # A tensor's own name may end like that.
            if layer["name"] != stem:  # a fusion joins the ids of its layers, and the last one counts
                stems += [stem[number.end() :] for number in re.finditer(r"(^|_)\d+(?=_)", stem)]
            for name in set(map(_loose, stems)):
                named[name].append(lid)
        return named

    def _claim(self, node: Dict[str, Any], found: List[str], name: str) -> None:
        """Where names differ only in replaced characters, the exact name decides, or else the inputs."""
        sources = {self.port.get(source) for source in node["inputs"]}
        for fits in (
            lambda lid: lid not in self.claimed,
            lambda lid: self.layers[lid]["name"].lstrip("/") == name.lstrip("/"),
            lambda lid: sources.intersection(self._upstream(lid)),
        ):
            if len(found) > 1:
                found = list(filter(fits, found)) or found  # a test that none passes decides nothing
        if len(found) == 1 and found[0] not in self.claimed:
            self.claimed.add(found[0])
            for position, output in enumerate(node["outputs"]):
                self.port[output] = f"@{found[0]}:out{position}"
            if self.layers[found[0]]["op"] in WEIGHTED_LAYERS:
                # A Conv and the Add of its bias become one layer, named after the Add.
                self.weights[node["outputs"][0]] = found[0]
                if node["op"] in SHIFTS and node["inputs"][0] not in self.port:
                    self.weights[node["inputs"][0]] = found[0]

    def _claim_nameless(self, node: Dict[str, Any]) -> None:
        """A MatMul on more than two axes becomes a fullconnect between reshapes, and loses its name."""
        output = node["outputs"][0]
        if (
            node["op"] != "MatMul"
            or len(node["inputs"]) != 1
            or output in self.port
            or output in self.weights
        ):
            return
        source = node["inputs"][0]
        while source not in self.port and len(self.writer[source]["inputs"]) == 1:
            source = self.writer[source]["inputs"][0]
        found = [
            lid
            for lid, layer in self.layers.items()
            if layer["op"] == "fullconnect"
            and lid not in self.claimed
            and self.port.get(source) in self._upstream(lid)
        ]
        if len(found) > 1:  # as with an attention's query, key and value
            read = {layer_of(port) for lid in self._behind(output) for port in self._upstream(lid)}
            found = [lid for lid in found if lid in read]
        self._claim(node, found if len(found) == 1 else [], output)

    def _upstream(self, lid: str) -> List[str]:
        """The ports that a layer reads, looking through the layers that the importer made up."""
        ports: List[str] = []
        for port in self.layers[lid].get("inputs", []):
            source = layer_of(port)
            through = source not in self.claimed and self.layers[source]["op"] in INSERTED
            ports += self._upstream(source) if through else [port]
        return ports

    def _follow_fold(self, node: Dict[str, Any]) -> None:
        """A layer that took in the node behind it keeps its name, but now gives that node's values."""
        output = node["outputs"][0]
        if output in self.port or node["op"] not in SHIFTS | GAINS or len(node["inputs"]) != 1:
            return
        source = node["inputs"][0]
        lid = layer_of(self.port[source]) if source in self.port else None
        weighted = lid is not None and self.layers[lid]["op"] in WEIGHTED_LAYERS
        if weighted and self.readers[source] == [node] and self.is_fused(output):
            self.port[output] = self.port.pop(source)
            if node["op"] in SHIFTS and source in self.weights:  # so its weights go by either name
                self.weights[output] = self.weights[source]
            if node["op"] in GAINS:
                self.weights.update({name: None for name, at in self.weights.items() if at == lid})

    def is_fused(self, tensor: str) -> bool:
        """Whether the toolkit stores no such tensor: the layers behind it read only tensors that we know."""
        behind = self._behind(tensor)
        known = all(layer_of(port) in self.claimed for lid in behind for port in self._upstream(lid))
        return tensor in self.writer and bool(behind) and known

    def _behind(self, tensor: str) -> Set[str]:
        """The nearest layers that we know to depend on it."""
        behind: Set[str] = set()
        waiting, seen = [tensor], {tensor}
        while waiting:
            readers = self.readers[waiting.pop()]
            if not readers:
                behind.update(lid for lid, layer in self.layers.items() if layer["op"] == "output")
            for output in {name for node in readers for name in node["outputs"]} - seen:
                seen.add(output)
                if output in self.port:
                    behind.add(layer_of(self.port[output]))
                else:
                    waiting.append(output)
        return behind


def _followers(match: Match, entries: Entries) -> Dict[str, List[str]]:
    """For each port, those of layers without an ONNX tensor that the toolkit gave the same encoding."""
    followers: Dict[str, List[str]] = defaultdict(list)
    for lid, layer in match.layers.items():
        port = f"@{lid}:out0"
        for source in layer.get("inputs", []):
            alike = entries.encoding(source) == entries.encoding(port)
            if layer["op"] == "dtype_converter":  # to another type it keeps the range; for a Concat, the type
                follows = entries.get(source, "qtype") != entries.get(port, "qtype")
            else:
                follows = layer["op"] == "output" or (alike and lid not in match.claimed)
            if follows:
                followers[source].append(port)
            if alike and layer_of(source) not in match.claimed and layer["op"] in INSERTED | {"concat"}:
                followers[port] += [source, f"@{layer_of(source)}:data"]
    return followers


def with_ranges(text: str, ranges: Dict[str, Any], match: Match) -> str:
    """The text of a .quantize file, with the ranges in it."""
    if ranges.get("format") != 1:
        raise Mismatch("ranges.json has another format; use the write_ranges.py that was written with it")
    tensors, weights, entries = ranges["tensors"], ranges["weights"], Entries(text)
    lost = [name for name in tensors if name not in match.port and not match.is_fused(name)]
    _require_found(lost + [name for name in weights if name not in match.weights], "range")

    wanted = {match.port[name]: limits for name, limits in tensors.items() if name in match.port}
    wanted.update(
        {f"@{match.weights[name]}:weight": weights[name] for name in weights if match.weights[name]}
    )
    for key in wanted:
        # A layer may run in float, which loses nothing. The host and the tuning count on the others.
        op = match.layers[layer_of(key)]["op"]
        if not entries.is_quantized(key) and (op == "input" or op in WEIGHTED_LAYERS):
            raise Mismatch(f"{key} has a range, but the toolkit did not quantize it")
    followers, waiting = _followers(match, entries), list(wanted)
    for key in waiting:
        for follower in followers[key]:
            if follower not in wanted:
                wanted[follower] = wanted[key]
                waiting.append(follower)

    for key, limits in wanted.items():
        if entries.is_quantized(key):
            entries.set_range(key, limits)
    for lid, layer in match.layers.items():
        if entries.is_quantized(f"@{lid}:bias"):
            entries.set_bias(f"@{lid}:bias", layer["inputs"][0], f"@{lid}:weight")
    return "".join(entries.parts)


def with_int16(text: str, manifest: Dict[str, Any], match: Match) -> str:
    """The text of a .quantize file that asks for the manifest's int16 layers."""
    names = manifest["accuracy"]["int16_layers"]
    _require_found(
        [name for name in names if name not in match.port and not match.is_fused(name)], "int16 tensor"
    )
    lids = sorted({layer_of(match.port[name]) for name in names if name in match.port})
    listing = "".join(f"    {json.dumps(lid, ensure_ascii=False)}: dynamic_fixed_point-i16\n" for lid in lids)
    others = re.sub(r"(?m)^customized_quantize_layers:.*\n?(?: .*\n?)*", "", text)
    return others.rstrip("\n") + "\ncustomized_quantize_layers:\n" + listing


def _require_found(lost: List[str], kind: str) -> None:
    if lost:
        names = ", ".join(json.dumps(name) for name in lost[:5]) + (", ..." if len(lost) > 5 else "")
        raise Mismatch(f"{len(lost)} {kind}(s) found no layer: {names}; import the model of the same run")


def _read(path: str) -> str:
    with open(path, encoding="utf-8-sig") as file:
        return file.read()


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise Mismatch(f"a file is damaged, or is not the kind that belongs here ({error!r})") from None


def rewrite(quantize: str, match: Match, source: str, int16: bool) -> None:
    """`quantize` is a path, and `source` that of ranges.json or, with `int16`, of the manifest."""
    with _damage_reported():
        text = (with_int16 if int16 else with_ranges)(_read(quantize), json.loads(_read(source)), match)
    with open(quantize + ".new", "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(quantize + ".new", quantize)


def main(source: str, nodes: str, network: str, quantize: str, switch: str = "") -> None:
    try:
        with _damage_reported():
            match = Match(json.loads(_read(nodes)), json.loads(_read(network))["Layers"])
        rewrite(quantize, match, source, int16=bool(switch))
    except (Mismatch, OSError) as error:
        sys.exit(f"write_ranges.py: {error}")
    print(f"write_ranges.py: wrote {source} into {quantize}")


if __name__ == "__main__":
    if len(sys.argv) < 5 or sys.argv[5:] not in ([], ["--int16"]):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    main(*sys.argv[1:])
