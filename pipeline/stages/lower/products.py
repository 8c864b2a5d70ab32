"""Einsum and Attention as matrix products."""

import math
import string
from collections import Counter

import numpy as np
import onnx_ir as ir

from pipeline.stages.lower.rule import NoForm, Replacement, Site

# A tensor, and a letter for each of its axes.
EinsumOperand = tuple[ir.Value, str]


def einsum(site: Site) -> Replacement:
    """Takes the operands from left to right, summing over each letter as soon as nothing later needs it."""
    terms, wanted = _parse(site)
    lengths: dict[str, int] = {}
    for value, letters in terms:
        if len(set(letters)) < len(letters):
            raise NoForm("takes a diagonal")
        for letter, length in zip(letters, site.shape(value), strict=True):
            if lengths.setdefault(letter, length) != length:
                raise NoForm("broadcasts one operand against another")
    result = terms[0]
    for index, term in enumerate(terms[1:], 2):
        later = wanted + "".join(letters for _, letters in terms[index:])
        result = _product(site, result, term, later, lengths)
    return site.reshape(_arranged(site, result, wanted), [lengths[letter] for letter in wanted])


def _parse(site: Site) -> tuple[list[EinsumOperand], str]:
    equation = site.attribute("equation").replace(" ", "")
    left, arrow, wanted = equation.partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    terms, widest = [], 0
    for index, letters in enumerate(left.split(",")):
        value = site.required(index)
        hidden = site.rank(value) - len(letters.replace("...", ""))
        terms.append((value, letters.replace("...", spare[len(spare) - hidden :])))
        widest = max(widest, hidden)
    if not arrow:
        counts = Counter(letter for letter in left if letter.isalpha())
        wanted = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    return terms, wanted.replace("...", spare[len(spare) - widest :])


def _arranged(site: Site, term: EinsumOperand, order: str) -> ir.Value:
    """The tensor with these axes in this order, summed over its others."""
    value, letters = term
    if summed := [axis for axis, letter in enumerate(letters) if letter not in order]:
        value = site.op("ReduceSum", value, axes=summed, keepdims=0)
    kept = [letter for letter in letters if letter in order]
    return value if kept == list(order) else site.op("Transpose", value, perm=[kept.index(c) for c in order])


def _product(
    site: Site, left: EinsumOperand, right: EinsumOperand, later: str, lengths: dict[str, int]
) -> EinsumOperand:
    batch = "".join(c for c in left[1] if c in right[1] and c in later)
    inner = "".join(c for c in left[1] if c in right[1] and c not in later)
    rows = "".join(c for c in left[1] if c not in right[1] and c in later)
    columns = "".join(c for c in right[1] if c not in left[1] and c in later)

    def matrices(term: EinsumOperand, *groups: str) -> ir.Value:
        shape = [math.prod(lengths[letter] for letter in group) for group in groups]
        return site.reshape(_arranged(site, term, "".join(groups)), shape)

    product = site.op("MatMul", matrices(left, batch, rows, inner), matrices(right, batch, inner, columns))
    letters = batch + rows + columns
    return site.reshape(product, [lengths[letter] for letter in letters]), letters


def attention(site: Site) -> Replacement:
    plain = {"scale", "q_num_heads", "kv_num_heads", "softmax_precision", "qk_matmul_output_mode"}
    options = {name for name, given in site.node.attributes.items() if given.value not in (0, -1)} - plain
    if options or any(site.input(index) for index in range(4, len(site.node.inputs))):
        raise NoForm(
            f"uses {', '.join(sorted(options)) or 'a cache'}", "export the model at opset 22 or below"
        )
    query = _by_head(site, site.required(0), "q_num_heads")
    key, value = (_by_head(site, site.required(index), "kv_num_heads") for index in (1, 2))
    batch, heads, tokens, depth = site.shape(query)
    if (shared := heads // site.shape(key)[1]) > 1:
        key, value = (site.op("Gather", v, np.arange(heads) // shared, axis=1) for v in (key, value))
    scores = site.op("MatMul", query, site.swap(key, 2, 3))
    scores = site.op("Mul", scores, site.attribute("scale", 1 / math.sqrt(depth)))
    if (mask := site.input(3)) is not None:
        if mask.dtype == ir.DataType.BOOL:
            raise NoForm("has a mask of booleans", "export the model at opset 22 or below")
        scores = site.op("Add", scores, mask)
    result = site.op("MatMul", site.op("Softmax", scores, axis=3), value)
    return result if site.rank() == 4 else site.reshape(site.swap(result, 1, 2), (batch, tokens, -1))


def _by_head(site: Site, value: ir.Value, count: str) -> ir.Value:
    if site.rank(value) == 4:
        return value
    batch, tokens, _ = site.shape(value)
    return site.swap(site.reshape(value, (batch, tokens, site.attribute(count), -1)), 1, 2)
