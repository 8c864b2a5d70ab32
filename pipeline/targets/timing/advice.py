"""The prices of what a model holds by choice, and what would make it faster."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from pipeline.graph.ops import Trait, ops_with
from pipeline.targets.timing.speed import LayerTime, Price, Speed

CAMERA_RESIZE = "prep_resize"  # how the names of the camera stage's nodes begin
LEAST_ADVICE = 0.01  # of the whole time
CUT_FAST = 'set outputs.cut = "fast", and the host does what follows the last weights'

_ACTIVATIONS = ops_with(Trait.ACTIVATION) - {"Clip", "HardSigmoid", "Relu", "Sigmoid", "Tanh"}


def _spent(speed: Speed, on: Callable[[LayerTime], bool]) -> int:
    return sum(layer.cycles for layer in speed.layers if on(layer))


def resize_cycles(speed: Speed) -> int:
    return _spent(speed, lambda layer: layer.name.startswith(CAMERA_RESIZE))


def advised(
    speed: Speed, ending: Collection[str], prices: Iterable[Price] = (), advice: Iterable[Price] = ()
) -> Speed:
    """`ending` names the nodes that `cut = "fast"` would take away.

    The prices and advice given join those that the layers show, which replace any in the same words.
    """
    resize = resize_cycles(speed)
    activations = sorted({layer.op for layer in speed.layers} & _ACTIVATIONS)
    retrain = f"train the network with Relu or Relu6, which are free, in place of {' and '.join(activations)}"
    if "Swish" in activations:
        retrain += "; target.silu_to_relu replaces some without training, and costs accuracy"
    costs = {price.what: price.cycles for price in prices} | {"the camera's Resize": resize}
    gains = {gain.what: gain.cycles for gain in advice} | {
        "fit the frames on the host or in the camera: leave out camera.height and camera.width": resize,
        CUT_FAST: _spent(speed, lambda layer: layer.name in ending),
        retrain: _spent(speed, lambda layer: layer.op in activations),
    }
    return replace(
        speed, prices=_largest(speed, costs, 0), advice=_largest(speed, gains, LEAST_ADVICE * speed.cycles)
    )


def _largest(speed: Speed, cycles: dict[str, int], least: float) -> tuple[Price, ...]:
    ordered = sorted(cycles.items(), key=lambda item: -item[1])
    return tuple(speed.price(what, count) for what, count in ordered if count > least)
