"""Conv, ConvTranspose and Gemm, in forms that both importers get right."""

import math

import numpy as np

from pipeline.graph.nodes import constant_of
from pipeline.graph.windows import declared_pads, declared_sweeps, halves
from pipeline.stages.lower.rule import NoForm, Replacement, Rule, Site


def _auto_pad(site: Site) -> Replacement:
    if site.attribute("auto_pad", "NOTSET") == "NOTSET":
        return None
    return site.again(*site.node.inputs, auto_pad=None, pads=declared_pads(site.sweeps()))


def _transposed_pads(site: Site) -> Replacement:
    mode, wanted = site.attribute("auto_pad", "NOTSET"), site.attribute("output_shape")
    if mode == "NOTSET" and wanted is None:
        return None
    axes = declared_sweeps(site.node, site.shape()[2:], site.kernel())
    extras = list(site.attribute("output_padding", [0] * len(axes)))
    pads = []
    for axis, sweep in enumerate(axes):
        full = sweep.transposed_length + extras[axis]
        if wanted is not None:
            size = wanted[axis - len(axes)]
        else:
            size = full if mode == "VALID" else min(full, sweep.length * sweep.stride)
        pads.append(halves(max(0, full - size), mode))
        extras[axis] += max(0, size - full)
    changes = {"pads": np.transpose(pads).ravel().tolist(), "output_padding": extras if any(extras) else None}
    return site.again(*site.node.inputs, auto_pad=None, output_shape=None, **changes)


def _spread_kernel(site: Site) -> Replacement:
    """A Conv keeps the dilation that its axes have in common; the rest becomes zeros in the kernel."""
    dilations = site.attribute("dilations", [1])
    if len(set(dilations)) == 1 and (site.node.op_type == "Conv" or dilations[0] == 1):
        return None
    weights = site.fixed(1, "weights")
    kernel = weights.shape[2:]
    common = math.gcd(*(d for d, k in zip(dilations, kernel, strict=True) if k > 1)) or 1
    common = common if site.node.op_type == "Conv" else 1
    steps = [max(1, dilation // common) for dilation in dilations]
    wider = [(length - 1) * step + 1 for length, step in zip(kernel, steps, strict=True)]
    spread = np.zeros((*weights.shape[:2], *wider), weights.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *steps))] = weights
    return site.again(site.x, spread, site.input(2), dilations=[common] * len(wider), kernel_shape=wider)


def _planar(site: Site) -> Replacement:
    """Makes a window that moves along one axis move along the width of a single row."""
    rank = site.rank(site.input(1))  # of the weights, or of a pool's input
    if rank == 4 or (rank == 5 and site.node.op_type.endswith("Pool")):  # the pools have a rule for that
        return None
    if rank > 4:
        raise NoForm("works on volumes, which the importers get wrong or fail on")
    changes = {
        name: [first, *site.attribute(name)]
        for name, first in (("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("output_padding", 0))
        if site.attribute(name)
    }
    before, after = site.attribute("pads", (0, 0))
    weights = site.fixed(1, "weights")[:, :, None] if site.input(1) else None
    row = site.op("Unsqueeze", site.x, axes=[2])
    result = site.again(row, weights, site.input(2), pads=[0, before, 0, after], **changes)[0]
    return site.reshape(result, (*site.shape(result)[:2], -1))


def _kernel_shape(site: Site) -> Replacement:
    return (
        None if site.attribute("kernel_shape") else site.again(*site.node.inputs, kernel_shape=site.kernel())
    )


def _plain_gemm(site: Site) -> Replacement:
    alpha, beta = site.attribute("alpha", 1.0), site.attribute("beta", 1.0)
    right, addend = site.required(1), site.input(2)
    weights, bias = constant_of(right), constant_of(addend)
    if weights is not None and not site.attribute("transA"):
        width = weights.shape[0 if site.attribute("transB") else 1]
        if alpha == 1 and (addend is None or (beta == 1 and bias is not None and bias.shape == (width,))):
            return None
        if addend is None or (bias is not None and bias.shape[:-1] in ((), (1,))):
            row = None if bias is None else np.broadcast_to(bias.ravel() * beta, width)
            return site.again(site.x, weights * alpha, row, alpha=None, beta=None)
    if site.x.dtype is not None and not site.x.dtype.is_floating_point():
        raise NoForm("works on integers")
    left = site.swap(site.x, 0, 1) if site.attribute("transA") else site.x
    if weights is not None:
        result = site.op("MatMul", left, alpha * (weights.T if site.attribute("transB") else weights))
    else:
        result = site.op("MatMul", left, site.swap(right, 0, 1) if site.attribute("transB") else right)
        result = result if alpha == 1 else site.op("Mul", result, alpha)
    if addend is None:
        return result
    if bias is not None:
        return site.op("Add", result, bias * beta)
    return site.op("Add", result, addend if beta == 1 else site.op("Mul", addend, beta))


RULES = (
    Rule(
        "Conv MaxPool AveragePool",
        _auto_pad,
        "with auto_pad gets explicit pads",
        "the importers pad SAME_LOWER on the wrong side",
    ),
    Rule(
        "ConvTranspose",
        _transposed_pads,
        "with auto_pad or output_shape gets explicit pads",
        "both importers fail on it",
    ),
    Rule(
        "Conv ConvTranspose",
        _spread_kernel,
        "with unequal or transposed dilations gets zeros in its kernel",
        "the importers use the first dilation for every axis, or fail",
    ),
    Rule(
        "Conv ConvTranspose MaxPool AveragePool",
        _planar,
        "along one axis becomes 2-D",
        "the importers fail on 1-D groups and padding, or average wrongly",
    ),
    Rule("ConvTranspose", _kernel_shape, "gets a kernel_shape", "acuitylite 6.57.1 fails without one"),
    Rule(
        "Gemm",
        _plain_gemm,
        "gets its factors into its weights, or becomes MatMul and Add",
        "the importers drop alpha, and fail on computed weights or a bias that is not one row",
    ),
)
