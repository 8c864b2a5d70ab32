"""What the terminal and the HTML page say of a frame's time on the NPU."""

from pipeline.report import console
from pipeline.targets.timing.speed import LayerTime, Price, Speed

ENGINES = {"NN": "convolution cores", "TP": "tensor processors", "SH": "shader"}
_PREDICTION = (
    "A prediction from the vendor compiler's model of the {}, corrected by times that others measured on boards. "
    "The range is that of its errors on those. This model has not run on a board, and the host's work is not counted."
)
_ONLY_CYCLES = (
    "These cycles are from the vendor compiler's model of the {}. No published measurement of it was found, "
    "so prep gives no milliseconds. Cycles compare models on one chip, and do not compare chips."
)
_SIZE_ADVICE = "The largest lever is the input's size, since the time grows about as the pixels do."
_PLAN_ADVICE = " `prep plan CONFIG --fps N` weighs it against the other trades."
_SHOWN = 5  # layers on the terminal


def _number(cost: float) -> str:
    return format(cost, ".0f" if cost >= 100 else ".1f" if cost >= 1 else ".2g")


def time_text(cost: float, unit: str = "ms") -> str:
    return f"{_number(cost)} {unit}"


def bar_text(cost: float, speed: Speed) -> str:
    """Returns a figure that is short enough for the end of a chart's bar."""
    return time_text(cost, "M" if speed.milliseconds is None else speed.unit)


def with_range(milliseconds: float, bounds: tuple[float, float] | None) -> str:
    """Returns a time as in "5.2 ms (3.5 to 7.3)"."""
    return time_text(milliseconds) + (" ({} to {})".format(*map(_number, bounds)) if bounds else "")


def basis(speed: Speed) -> str:
    """Says what the figures rest on."""
    return (_ONLY_CYCLES if speed.milliseconds is None else _PREDICTION).format(speed.chip)


def size_advice(speed: Speed) -> str:
    return _SIZE_ADVICE + _PLAN_ADVICE * (speed.milliseconds is not None)


def frame_cost(speed: Speed) -> str:
    if speed.milliseconds is None:
        return f"{speed.cost:.2f} {speed.unit} a frame"
    return f"{with_range(speed.milliseconds, speed.milliseconds_range)} a frame"


def frame_time(speed: Speed) -> str:
    rate = f", {speed.frames_per_second:.0f} frames a second" if (speed.frames_per_second or 0) >= 1 else ""
    return frame_cost(speed) + rate


def headline(speed: Speed) -> str:
    by = "by the compiler" if speed.source == "compiler" else "as estimated"
    if speed.milliseconds is None:
        return f"{frame_cost(speed)}, {by}"
    return f"{frame_time(speed)}, from {speed.cycles / 1e6:.2f} million cycles {by}"


def engine_times(speed: Speed) -> dict[str, float]:
    """Returns the cost of each engine, the largest first."""
    times = {name: sum(one.cost for one in speed.layers if one.engine == name) for name in speed.engines}
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def engine_shares(speed: Speed) -> str:
    return ", ".join(
        f"{ENGINES.get(engine, engine)} ({engine}) {time / speed.cost:.0%}"
        for engine, time in engine_times(speed).items()
    )


def costliest(speed: Speed, count: int) -> list[LayerTime]:
    return sorted(speed.layers, key=lambda layer: -layer.cost)[:count]


def price_text(price: Price) -> str:
    return f"Price of {price.what}: {time_text(price.cost, price.unit)}."


def advice_text(gain: Price, speed: Speed) -> str:
    return f"To save {time_text(gain.cost, gain.unit)} ({gain.cost / speed.cost:.0%}), {gain.what}."


def print_speed(speed: Speed | None) -> None:
    if not (speed and speed.cycles):
        return
    console.say(f"\nOn the NPU: {headline(speed)}")
    console.say(f"By engine: {engine_shares(speed)}")
    console.table(
        ("Costliest layers", "Operator", "Engine", "Time", "Share"),
        (
            (
                layer.name,
                layer.op,
                layer.engine,
                time_text(layer.cost, layer.unit),
                f"{layer.cost / speed.cost:.0%}",
            )
            for layer in costliest(speed, _SHOWN)
        ),
    )
    for line in (
        *(price_text(price) for price in speed.prices),
        *(advice_text(gain, speed) for gain in speed.advice),
        size_advice(speed),
    ):
        console.say(line)
    console.say(basis(speed), "dim")
