"""The rule for Resize. RESIZE_BILINEAR needs a shader on the delegate, so Convs take its place there."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from pipeline.graph.runtime import Session
from pipeline.graph.windows import COORDINATES, interpolation
from pipeline.routes.tflite.graph import NHWC, NoForm, Value
from pipeline.routes.tflite.kernels import MOST_WEIGHTS, convolved, mixed_along
from pipeline.routes.tflite.movement import taken
from pipeline.routes.tflite.site import Site
from pipeline.targets.encoding import Encoding

_LARGEST_BLOCK = 7  # Two such sides give weights in units of 1/196, which 8 bits hold exactly.
_FEW_CHANNELS = 8  # A dense Conv on blocks pays for so many, as in a picture.


def resize(site: Site) -> Value:
    x, mode = site.x, site.layer.attribute("mode", "nearest")
    if len(x.shape) != 4 or x.shape[:2] != site.shape[:2]:
        raise NoForm("resizes other axes than the height and the width")
    if mode == "nearest":
        return _nearest(site)
    coordinates = site.layer.attribute("coordinate_transformation_mode", "half_pixel")
    if mode != "linear" or coordinates not in COORDINATES:
        raise NoForm(f"is {mode}, with {coordinates} coordinates")
    return _linear(site, coordinates)


def _resized(site: Site, op: str, *, corners: bool = False, centres: bool = False) -> Value:
    inputs = [site.graph.tensor(site.x, NHWC), site.graph.integers(site.shape[2:])]
    options, version = {"alignCorners": corners, "halfPixelCenters": centres}, 3 if centres else 1
    return site.graph.op(op, inputs, site.shape, NHWC, site.x.encoding, version, **options)


def _nearest(site: Site) -> Value:
    """ONNX has many ways to round. The layer itself shows which rows and columns it takes."""
    x, layer = site.x, site.layer
    session, sources = Session(site.network.part([layer]), layer.outputs), []
    for axis, places in enumerate(np.indices(x.shape[2:], np.float32)):
        moved = session({layer.inputs[0]: np.broadcast_to(places, x.shape).copy()})[layer.name][0, 0]
        sources.append(moved.take(0, 1 - axis).astype(int))
    for centres in (False, True):
        if all(
            np.array_equal(own, ((np.arange(len(own)) + centres / 2) * old // len(own)))
            for own, old in zip(sources, x.shape[2:], strict=True)
        ):
            return _resized(site, "RESIZE_NEAREST_NEIGHBOR", centres=centres)
    return taken(site.graph, taken(site.graph, x, 2, sources[0]), 3, sources[1])


def _linear(site: Site, coordinates: str) -> Value:
    corners, centres = COORDINATES[coordinates]
    if not site.for_delegate:
        return _resized(site, "RESIZE_BILINEAR", corners=corners, centres=centres)
    x, sides = site.x, list(zip(site.x.shape[2:], site.shape[2:], strict=True))
    ratios = [Fraction(old - corners, max(new - corners, 1)) for old, new in sides]
    step = ratios[0].denominator
    is_simple = all(step <= one.numerator <= _LARGEST_BLOCK and one.denominator == step for one in ratios)
    if centres and is_simple and (step == 1 or x.shape[1] <= _FEW_CHANNELS):
        return _by_blocks(site, ratios)
    if any(old != new and old * new > MOST_WEIGHTS for old, new in sides):
        return _resized(site, "RESIZE_BILINEAR", corners=corners, centres=centres)
    site.rounds_again = True
    for axis, ((old, new), ratio) in enumerate(zip(sides, ratios, strict=True), 2):
        if old != new:
            # The weights are multiples of 1 / (2 * denominator). Beyond 8 bits, they are rounded.
            weights = Encoding("uint8", 1 / min(2 * ratio.denominator, 255), 0)
            x = mixed_along(site.graph, x, axis, interpolation(old, new, coordinates), weights)
    return x


def _by_blocks(site: Site, ratios: Sequence[Fraction]) -> Value:
    """Shrinks each block of p x p pixels to q x q, for a ratio of p / q, with one strided Conv.

    A DEPTH_TO_SPACE follows where q is above 1. When a map shrinks between half-pixel centres, no result
    reads beyond its own block, so this is exact at the borders too.
    """
    graph, x, (batch, channels, height, width) = site.graph, site.x, site.shape
    block, step = [ratio.numerator for ratio in ratios], ratios[0].denominator
    rows, columns = (interpolation(side, step, "half_pixel") for side in block)
    mix = np.ones((channels, 1)) if step == 1 else np.eye(channels)  # depthwise, or dense
    kernel = np.einsum("yh,xw,oi->yxoihw", rows, columns, mix).reshape(-1, mix.shape[1], *block)
    weights = Encoding("uint8", 1 / (2 * step) ** 2, 0)
    shape = (batch, len(kernel), height // step, width // step)
    x = convolved(graph, x, kernel.astype(np.float32), weights, None, shape, x.encoding, strides=block)
    if step == 1:
        return x
    return graph.op("DEPTH_TO_SPACE", [graph.tensor(x)], site.shape, NHWC, x.encoding, blockSize=step)
