"""Tries wider number formats on a model that loses accuracy, and words what each gives and what it costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pipeline.errors import listed
from pipeline.output.losses import Standing, figures, standing
from pipeline.output.manifest import Accuracy, Score
from pipeline.quantize.hybrid import HYBRID_PICTURES, Layers, fewest_enough, worst_sets
from pipeline.quantize.observe import MinMax, toolkit_ranges
from pipeline.quantize.score import Judge, enough
from pipeline.quantize.simulate import simulation
from pipeline.quantize.variant import Simulated
from pipeline.targets.chips import Chip, Quantization
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.speed import Speed
from pipeline.targets.timing.work import Timing


@dataclass(frozen=True)
class Trial:
    """A change that was simulated on the same pictures as the run's own figures."""

    score: Score
    speed: Speed
    quantization: Quantization | None = None  # of the whole untuned model
    int16_layers: tuple[str, ...] = ()  # of the delivered model
    hybrid: Simulated | None = None  # that model with those layers
    is_refitted: bool = False  # Its weights were fitted for them.


@dataclass(frozen=True)
class Search:
    plain: Simulated
    delivered: Simulated
    min_max: MinMax  # of the plain model
    accuracy: Accuracy
    judge: Judge
    chip: Chip
    takes_int16_layers: bool  # a chosen route does, and the config has not chosen them
    silu_to_relu: bool  # the config asks for it
    # It tunes the model for these layers. An untuned model has none.
    refit: Callable[[Layers], Simulated] | None = None

    def advise(self, untried: Sequence[str]) -> tuple[tuple[str, ...], Trial | None]:
        """Returns the advice and the trial that helped. The quickest change that helps leads the advice."""
        quantization, failed = self.delivered.variant.ranges.quantization, []
        if quantization == "int8":
            if self._helps(trial := self._throughout("uint8")):
                return (self._way_out(trial), *untried), trial
            untried = [*untried, 'Set target.quantization = "uint8": its scales need not be powers of two.']
            failed.append(trial)
        if "int16" in self.chip.quantizations and quantization != "int16":
            if self.takes_int16_layers and (found := self.hybrid(None)) and self._helps(found):
                return (self._way_out(found), *untried), found
            if self._helps(whole := self._throughout("int16")):
                # Weights that were fitted to noisy inputs gain little from finer ones, so they are fitted anew.
                may_refit = self.takes_int16_layers and self.refit and not self.silu_to_relu
                if may_refit and (found := self.hybrid(self.refit)) and found.speed.cost < whole.speed.cost:
                    return (self._way_out(found), self._way_out(whole), *untried), found
                return (self._way_out(whole), *untried), whole
            failed.append(whole)
        is_lost = standing(self.accuracy.delivered) is Standing.LOST
        return (*untried, *([self._nothing_helps(failed)] if is_lost else [])), None

    @property
    def _timing(self) -> Timing:
        """Only a chip with several number formats gets a trial, and each such chip has a timing."""
        assert self.chip.timing
        return self.chip.timing

    def _helps(self, trial: Trial) -> bool:
        mends = standing(self.accuracy.delivered) is Standing.LOST and standing(trial.score) is Standing.HOLDS
        return mends or enough(trial.score)

    def _throughout(self, quantization: Quantization) -> Trial:
        network = self.plain.network
        (score,) = self.judge.scores(simulation(network, toolkit_ranges(network, self.min_max, quantization)))
        speed = estimate(self.plain.variant.model, self._timing, quantization == "int16")
        return Trial(score, speed, quantization)

    def hybrid(self, refit: Callable[[Layers], Simulated] | None) -> Trial | None:
        """Finds the fewest of the worst layers that are enough in int16. Returns None if no set is."""
        network, variant = self.delivered.network, self.delivered.variant

        @lru_cache(1)
        def with_layers(layers: Layers) -> Simulated:
            if refit:
                return refit(layers)
            return Simulated.of(
                replace(variant, ranges=replace(variant.ranges, int16_layers=layers)), network
            )

        def score_of(layers: Layers, most: int | None = None if refit else HYBRID_PICTURES) -> Score:
            return self.judge.scores(with_layers(layers).sim, most=most)[0]

        sets = worst_sets(network, self.accuracy.delivered_blame, self._timing)
        if not (layers := fewest_enough(sets, score_of, self.accuracy.delivered)):
            return None
        speed = estimate(variant.model, self._timing, layers)
        return Trial(
            score_of(layers, None), speed, None, layers, with_layers(layers), is_refitted=bool(refit)
        )

    def _way_out(self, trial: Trial) -> str:
        variant, before = self.delivered.variant, self.accuracy.delivered
        now = estimate(variant.model, self._timing, variant.ranges.int16_layers)
        gain = figures(trial.score, self.accuracy.steadier_metric)
        if before.agreement is None:
            gain += f", down from {figures(before, self.accuracy.steadier_metric).split()[-1]}"
        else:
            gain += f", against {before.agreement:.1%} now"
        if before.lost:
            gain += ", with nothing lost"
        times = f"{_rounded(trial.speed.cost)} {now.unit} instead of {_rounded(now.cost)}"
        result = f"the simulation gives {gain}, and a frame takes about {times}"
        count = f"{len(trial.int16_layers)} of {len(self.delivered.network.layers)}"
        if trial.is_refitted:
            return f'Set target.int16_layers = "auto", which puts {count} layers in int16: {result}.'
        if trial.int16_layers:
            return (
                f"Run `HYBRID=1 bash pegasus/convert.sh`, which puts the manifest's int16_layers ({count}) in int16: "
                f'{result}. With target.int16_layers = "auto", the simulation and the script follow that by themselves.'
            )
        also = " and remove target.silu_to_relu" * self.silu_to_relu
        also += " and remove target.int16_layers" * bool(variant.ranges.int16_layers)
        return f'Set target.quantization = "{trial.quantization}"{also}: {result}.'

    def _nothing_helps(self, failed: Sequence[Trial]) -> str:
        accuracy = self.accuracy
        tried = [f"{trial.quantization} throughout {_outcome(trial.score, accuracy)}" for trial in failed]
        if accuracy.tuned:
            tried.insert(0, f"tuning {_outcome(accuracy.tuned, accuracy)}")
        elif accuracy.notes:
            tried.insert(0, "tuning did no better")
        finding = (
            f"Nothing that prep tried restores the accuracy: {listed(tried)}."
            if tried
            else "This board has no wider number format for prep to try."
        )
        return f"{finding} Check [preprocess], and look at the layers to blame in report.html."


def _rounded(cost: float) -> str:
    return f"{cost:.1f}" if cost >= 1 else f"{cost:.2g}"


def _outcome(score: Score, accuracy: Accuracy) -> str:
    return (
        f"gives {figures(score, accuracy.steadier_metric)}"
        + " but loses an output, channel or class" * bool(score.lost)
    )
