"""Writes the operators that onnxruntime's optimiser fuses as standard ones again, in the model's own opset.

onnxruntime's Python package gives no function bodies for them, and ONNX has no schemas for them, so each has a rule
here. A rule returns None for a form that it does not know. That node stays, and lowering refuses it by name.
"""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.errors import Refused
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute, constant_of, input_of, label
from pipeline.graph.ports import graphs, opset_of, shape_of
from pipeline.graph.runtime import DoesNotRun
from pipeline.graph.shapes import declarations
from pipeline.stages.lower.expand import gelu_formula
from pipeline.verify.samples import lengths_for, noise

_Results = list[ir.Value | None] | None  # by the node's outputs

_DOMAIN = "com.microsoft"
_HARDWARE_DOMAINS = ("com.microsoft.nchwc", "com.ms.internal.nhwc")
_LAYER_NORM_OPSET = 17  # onnxruntime writes LayerNormalization into older opsets too.
# The activations of a FusedConv, with the names of their parameters.
_ACTIVATIONS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


class _Site:
    """A fused node, and the standard nodes that are made for it."""

    def __init__(self, model: onnx.ModelProto, draft: Draft, node: ir.Node, ranks: "_Ranks") -> None:
        self.draft, self.node, self.opset, self._ranks = draft, node, opset_of(model), ranks
        self.made: list[ir.Node] = []

    def input(self, index: int) -> ir.Value | None:
        return input_of(self.node, index)

    def rank(self, index: int) -> int:
        return self._ranks.by_name[str(self.node.inputs[index].name)]  # type: ignore[union-attr]

    def op(self, op: str, *operands: Any, **attributes: Any) -> ir.Value:
        """Python floats become float32 constants, and arrays constants of their own type."""
        stem = f"{self.node.outputs[0].name}_{op.lower()}"
        inputs = [
            one
            if isinstance(one, ir.Value)
            else self.draft.constant(f"{stem}_value", one, np.float32 if isinstance(one, float) else None)
            for one in operands
            if one is not None
        ]
        self.made.append(self.draft.node(op, inputs, stem, **attributes))
        return self.made[-1].outputs[0]

    def plus(self, x: ir.Value | None, term: ir.Value | np.ndarray | None) -> ir.Value:
        assert x is not None
        return x if term is None else self.op("Add", x, term)

    def plain_attributes(self) -> dict[str, Any]:
        return {name: one for name, one in self.node.attributes.items() if not name.startswith("activation")}


class _Ranks:
    """ONNX's inference stops at the first fused node, so the ranks behind it take one run of the model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model

    @cached_property
    def by_name(self) -> dict[str, int]:
        model = self._model
        names = [name for node in model.graph.node if "MatMul" in node.op_type for name in node.input]
        names += [node.input[0] for node in model.graph.node if "LayerNorm" in node.op_type]
        ranks = {weight.name: len(weight.dims) for weight in model.graph.initializer}
        names = [name for name in names if name not in ranks]
        infos = declarations(model, names, noise(model, lengths_for(model), 0))
        return ranks | {info.name: len(shape_of(info) or ()) for info in infos}


def _conv(site: _Site) -> _Results:
    """The fourth input is added before the activation."""
    name = attribute(site.node, "activation")
    if name and name not in _ACTIVATIONS:
        return None
    y = site.plus(site.op("Conv", *map(site.input, range(3)), **site.plain_attributes()), site.input(3))
    values = attribute(site.node, "activation_params", ())
    if not name:
        return [y]
    if name == "HardSwish":
        return [site.op("Mul", y, site.op("HardSigmoid", y, alpha=1 / 6, beta=0.5))]
    if name == "Clip" and site.opset >= 11:
        return [site.op(name, y, *values)]
    return [site.op(name, y, **dict(zip(_ACTIVATIONS[name], values, strict=False)))]


def _gemm(site: _Site) -> _Results:
    name = attribute(site.node, "activation")
    if name and not onnx.defs.has(name, site.opset):
        return None
    y = site.op("Gemm", *map(site.input, range(3)), **site.plain_attributes())
    if not name:
        return [y]
    known = onnx.defs.get_schema(name, site.opset).attributes
    given = {key: attribute(site.node, f"activation_{key}") for key in known}
    return [site.op(name, y, **{key: value for key, value in given.items() if value is not None})]


def _matmul(site: _Site) -> _Results:
    """`transBatch` moves the first axis behind the other batch axes, and `trans` then swaps the last two."""
    factors = []
    for index, letter in enumerate("AB"):
        factor = site.input(index)
        moves, swaps = (attribute(site.node, f"{kind}{letter}", 0) for kind in ("transBatch", "trans"))
        if (moves or swaps) and (rank := site.rank(index)) > 1:
            axes = [*range(1, rank - 1), 0, rank - 1] if moves else list(range(rank))
            factor = site.op("Transpose", factor, perm=[*axes[:-2], axes[-1], axes[-2]] if swaps else axes)
        factors.append(factor)
    y, alpha = site.op("MatMul", *factors), attribute(site.node, "alpha", 1.0)
    return [y if alpha == 1 else site.op("Mul", y, alpha)]


def _gelu(site: _Site) -> _Results:
    x = site.plus(site.input(0), site.input(1))
    return [gelu_formula(site.op, x, by_tanh=site.node.op_type == "FastGelu")]


def _quick_gelu(site: _Site) -> _Results:
    """x * sigmoid(alpha * x), which is a SiLU where alpha is 1."""
    x, alpha = site.input(0), attribute(site.node, "alpha", 1.702)
    return [site.op("Mul", x, site.op("Sigmoid", x if alpha == 1 else site.op("Mul", x, alpha)))]


def _normalised(site: _Site, x: ir.Value, scale: int, axes: list[int], epsilon: float) -> ir.Value:
    """Returns x / sqrt(mean(x^2) + epsilon) * scale. Only the simplified form does not centre x first."""

    def mean(values: ir.Value) -> ir.Value:
        if site.opset >= 18:
            return site.op("ReduceMean", values, np.array(axes, np.int64))
        return site.op("ReduceMean", values, axes=axes)

    x = x if "Simplified" in site.node.op_type else site.op("Sub", x, mean(x))
    variance = site.op("Add", mean(site.op("Pow", x, 2.0)), attribute(site.node, "epsilon", epsilon))
    return site.op("Mul", site.op("Div", x, site.op("Sqrt", variance)), site.input(scale))


def _layer_norm(site: _Site) -> _Results:
    first = attribute(site.node, "axis", -1)
    axes = list(range(first, 0 if first < 0 else site.rank(0)))
    return [site.plus(_normalised(site, site.plus(site.input(0), None), 1, axes, 1e-5), site.input(2))]


def _skip_layer_norm(site: _Site) -> _Results:
    """The fourth output is the sum that is normalised."""
    beta, bias = (None, site.input(3)) if "Simplified" in site.node.op_type else map(site.input, (3, 4))
    total = site.plus(site.plus(site.input(0), bias), site.input(1))
    return [site.plus(_normalised(site, total, 2, [-1], 1e-12), beta), None, None, total]


def _attention(site: _Site) -> _Results:
    """Self-attention with one matrix for the queries, keys and values, and without a mask or a cache."""
    node, (weights, bias) = site.node, (constant_of(site.input(index)) for index in (1, 2))
    has_more = any(map(site.input, range(3, len(node.inputs))))
    if (
        weights is None
        or bias is None
        or has_more
        or attribute(node, "unidirectional")
        or attribute(node, "do_rotary")
    ):
        return None
    heads, widths = attribute(node, "num_heads"), attribute(node, "qkv_hidden_sizes") or [len(bias) // 3] * 3
    ends, parts = np.cumsum(widths)[:2], []
    for matrix, offset, perm in zip(
        np.split(weights, ends, 1),
        np.split(bias, ends),
        ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]),
        strict=True,
    ):
        projected = site.plus(site.op("MatMul", site.input(0), matrix), offset)
        by_head = site.op("Reshape", projected, np.array([0, 0, heads, len(offset) // heads], np.int64))
        parts.append(site.op("Transpose", by_head, perm=perm))
    scale = attribute(node, "scale") or 1 / math.sqrt(widths[0] // heads)
    shares = site.op("Softmax", site.op("Mul", site.op("MatMul", parts[0], parts[1]), scale), axis=3)
    mixed = site.op("Transpose", site.op("MatMul", shares, parts[2]), perm=[0, 2, 1, 3])
    return [site.op("Reshape", mixed, np.array([0, 0, widths[2]], np.int64))]


_RULES: dict[tuple[str, str], Callable[[_Site], _Results]] = {
    (_DOMAIN, "FusedConv"): _conv,
    (_DOMAIN, "FusedGemm"): _gemm,
    (_DOMAIN, "FusedMatMul"): _matmul,
    (_DOMAIN, "TransposeMatMul"): _matmul,
    (_DOMAIN, "Gelu"): _gelu,
    (_DOMAIN, "BiasGelu"): _gelu,
    (_DOMAIN, "FastGelu"): _gelu,
    (_DOMAIN, "QuickGelu"): _quick_gelu,
    (_DOMAIN, "SkipLayerNormalization"): _skip_layer_norm,
    (_DOMAIN, "SkipSimplifiedLayerNormalization"): _skip_layer_norm,
    (_DOMAIN, "Attention"): _attention,
    ("", "LayerNormalization"): _layer_norm,
    ("", "SimplifiedLayerNormalization"): _layer_norm,
}


def refuse_hardware_layouts(model: onnx.ModelProto) -> None:
    for node in (node for graph in graphs(model.graph) for node in graph.node):
        if node.domain in _HARDWARE_DOMAINS or (node.domain == _DOMAIN and node.op_type.startswith("Nhwc")):
            raise Refused(
                f"onnxruntime optimised this model for one kind of processor ({label(node)} of {node.domain}); "
                "give the model that it was made from, or save that again with ORT_ENABLE_EXTENDED or less",
                key="model.path",
            )


def _is_fused(node: ir.Node | onnx.NodeProto, opset: int) -> bool:
    is_standard = node.op_type == "LayerNormalization" and opset >= _LAYER_NORM_OPSET
    return (node.domain, node.op_type) in _RULES and not is_standard


def fused_nodes(model: onnx.ModelProto) -> tuple[str, ...]:
    """Returns the names of the nodes for which there is a rule."""
    return tuple(node.name for node in model.graph.node if _is_fused(node, opset_of(model)))


def unfused(model: onnx.ModelProto) -> tuple[onnx.ModelProto, Counter[str]]:
    """Returns the model, and how many nodes of each operator were written out. Every tensor keeps its name."""
    counts, opset = Counter[str](), opset_of(model)
    if not fused_nodes(model):
        return model, counts
    draft, ranks = Draft(model), _Ranks(model)
    for node in [node for node in draft.graph if _is_fused(node, opset)]:
        site, results = _Site(model, draft, node, ranks), None
        with suppress(DoesNotRun):  # The stage's check reports a model that does not run.
            results = _RULES[node.domain, node.op_type](site)
        if results and _put(site, results):
            counts[node.op_type] += 1
    return draft.finish(), counts


def _put(site: _Site, results: list[ir.Value | None]) -> bool:
    """Replaces the node, unless something reads an output that the rule does not give."""
    node = site.node
    new = dict(zip(node.outputs, results, strict=False))
    used = [output for output in node.outputs if output.uses() or output.is_graph_output()]
    if any(new.get(output) is None for output in used):
        return False
    for output in used:
        site.draft.replace(output, new[output])  # type: ignore[arg-type]
    site.made[0].name = node.name
    site.draft.graph.remove(node, safe=True)
    return True
