"""RotaryEmbedding, which turns pairs of each head's values by an angle that depends on the position."""

import numpy as np
import onnx_ir as ir

from pipeline.stages.lower.rule import Replacement, Site


def rotary_embedding(site: Site) -> Replacement:
    """Each value times a cosine, plus its partner times a signed sine. Those beyond the pairs stay."""
    shape = site.shape()
    if len(shape) == 4:
        x, heads_axis = site.x, 1
    else:
        x, heads_axis = site.reshape(site.x, (*shape[:2], site.attribute("num_heads"), -1)), 2
    size = site.shape(x)[3]
    turned = site.attribute("rotary_embedding_dim") or size
    half, places = turned // 2, np.arange(turned)
    if site.attribute("interleaved"):
        pair, is_second, partner = places // 2, places % 2, places ^ 1
    else:
        pair, is_second, partner = places % half, places // half, (places + half) % turned
    signs = (2 * is_second - 1).astype(site.scalar(0).dtype)
    cosines, sines = (_factors(site, index, pair, heads_axis) for index in (1, 2))
    sines = sines * signs if isinstance(sines, np.ndarray) else site.op("Mul", sines, signs)
    own = x if turned == size else site.slice(x, 3, 0, turned)
    partners = site.op("Gather", x, partner, axis=3)
    result = site.op("Add", site.op("Mul", own, cosines), site.op("Mul", partners, sines))
    if turned < size:
        result = site.op("Concat", result, site.slice(x, 3, turned, size), axis=3)
    return result if len(shape) == 4 else site.reshape(result, shape)


def _factors(site: Site, index: int, pair: np.ndarray, heads_axis: int) -> np.ndarray | ir.Value:
    """A cache's entry for each position and each value of a head, with an axis of 1 for the heads."""
    cache, positions = site.constant(index), site.constant(3)
    if cache is not None and (positions is not None or not site.input(3)):
        return np.expand_dims((cache if positions is None else cache[positions])[..., pair], heads_axis)
    rows = site.required(index)
    if site.input(3):
        rows = site.op("Gather", rows, site.input(3), axis=0)
    return site.op("Unsqueeze", site.op("Gather", rows, pair, axis=2), axes=[heads_axis])
