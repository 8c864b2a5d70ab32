"""Estimates, without tuning, what is left of a model's accuracy when Relus save a share of its time."""

from dataclasses import dataclass

import numpy as np

from pipeline.calibration.choose import Choice, spread
from pipeline.calibration.write import Lazy
from pipeline.commands.plan.accuracy import Agreement
from pipeline.commands.plan.bench import model_in
from pipeline.graph.runtime import Session
from pipeline.inference.models import Models
from pipeline.pictures.files import read_picture
from pipeline.quantize.memory import budgeted
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.quantize.sensitivity import channel_stats, differentiable
from pipeline.quantize.tune.ramps import with_ramps
from pipeline.quantize.tune.rectify import Choices
from pipeline.quantize.tune.teacher import Teacher
from pipeline.targets.absorb import absorb, with_own_parameters
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.work import Timing

PICTURES = 16
# These are parts of the most that Relus can save. The last tenth costs far more than a size does.
PARTS = (0.3, 0.55, 0.75, 0.9)
LEAST_SHARE = 0.03  # Relus that save less are not worth trying.
LEFT_BY_REFIT = 0.5  # of the loss in float


@dataclass(frozen=True)
class ReluTrade:
    shares: tuple[float, ...] = (0,)  # of a frame's time, rising from 0
    kept: tuple[float, ...] = (1,)  # the fraction of the accuracy that each keeps

    @property
    def most(self) -> float:
        return self.shares[-1]

    def keeps(self, share: float) -> float:
        return float(np.interp(share, self.shares, self.kept))


def relu_trade(models: Models, choice: Choice, timing: Timing) -> ReluTrade:
    """Puts ramps into the float model as tuning would, and compares its results with those that it gave before."""
    model = model_in(models)
    network = Network(with_own_parameters(absorb(model)))
    if not (network.fixed and any(layer.op == "Swish" for layer in network.layers)):
        return ReluTrade()
    pictures = Lazy(spread(choice.calibration, PICTURES), lambda file: models.input_for(read_picture(file)))
    with budgeted(network):
        ranges = toolkit_ranges(network, observe(network, pictures, pixel_input=False), "uint8")
        stats = channel_stats(network, ranges, pictures, differentiable(models.decoder, model, pictures[0]))
        choices = Choices(Teacher(network), ranges, stats, pictures, {}, timing)
    if choices.most < LEAST_SHARE:
        return ReluTrade()
    agreement = Agreement.with_float(models, choice.unseen or choice.calibration)

    def kept_by(share: float) -> float:
        chosen = choices.within((1 - share) * estimate(model, timing).cost)
        session = Session(with_ramps(network, chosen, choices.tops, all_summed=True), optimise=True)
        return 1 - LEFT_BY_REFIT * (1 - agreement(models, lambda values: session({network.input: values})))

    shares = [round(part * choices.most, 2) for part in PARTS]
    kept = np.minimum.accumulate(list(map(kept_by, shares)))
    return ReluTrade((0, *shares), (1, *kept.tolist()))
