"""The prices of what a model holds by choice, and what would make it faster."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from pipeline.graph.ops import Trait, ops_with
from pipeline.targets.timing.speed import Price, Speed

CAMERA_RESIZE = "prep_resize"  # how the names of the camera stage's nodes begin
LEAST_ADVICE = 0.01  # of the whole time
TUNING = "the layers that tuning added"
CUT_FAST = 'set outputs.cut = "fast", and the host does what follows the last weights'

_ACTIVATIONS = ops_with(Trait.ACTIVATION) - {"Clip", "HardSigmoid", "Relu", "Sigmoid", "Tanh"}


def advised(
    speed: Speed, ending: Collection[str], prices: Iterable[Price] = (), advice: Iterable[Price] = ()
) -> Speed:
    """`ending` names the nodes that `cut = "fast"` would take away.

    The prices and advice given join those that the layers show, which replace any in the same words.
    """
    resize = [layer for layer in speed.layers if layer.name.startswith(CAMERA_RESIZE)]
    activations = sorted({layer.op for layer in speed.layers} & _ACTIVATIONS)
    retrain = f"train the network with Relu or Relu6, which are free, in place of {' and '.join(activations)}"
    if "Swish" in activations:
        retrain += "; target.silu_to_relu replaces some without training, and costs accuracy"
    costs = [*prices, speed.price_of("the camera's Resize", resize)]
    gains = [
        *advice,
        speed.price_of(
            "fit the frames on the host or in the camera: leave out camera.height and camera.width", resize
        ),
        speed.price_of(CUT_FAST, (layer for layer in speed.layers if layer.name in ending)),
        speed.price_of(retrain, (layer for layer in speed.layers if layer.op in activations)),
    ]
    return replace(speed, prices=_largest(costs, 0), advice=_largest(gains, LEAST_ADVICE * speed.cost))


def _largest(prices: list[Price], least: float) -> tuple[Price, ...]:
    latest = {price.what: price for price in prices}.values()
    return tuple(sorted((one for one in latest if one.cost > least), key=lambda one: -one.cost))
