"""What the terminal and the HTML page say of a frame's time on the NPU."""

from pipeline.report import console
from pipeline.targets.timing.speed import LayerTime, Price, Speed

ENGINES = {"NN": "convolution cores", "TP": "tensor processors", "SH": "shader"}
PREDICTION = (
    "A prediction from the vendor compiler's model of the {0.chip}, corrected by times that others measured on boards. "
    "The range is that of its errors on those. This model has not run on a board, and the host's work is not counted."
)
SIZE_ADVICE = (
    "The largest lever is the input's size, since the time grows about as the pixels do. "
    "`prep plan CONFIG --fps N` weighs it against the other trades."
)
_SHOWN = 5  # layers on the terminal


def _number(milliseconds: float) -> str:
    return format(milliseconds, ".0f" if milliseconds >= 100 else ".1f" if milliseconds >= 1 else ".2g")


def time_text(milliseconds: float) -> str:
    return f"{_number(milliseconds)} ms"


def with_range(milliseconds: float, bounds: tuple[float, float] | None) -> str:
    """Returns a time as in "5.2 ms (3.5 to 7.3)"."""
    return time_text(milliseconds) + (" ({} to {})".format(*map(_number, bounds)) if bounds else "")


def frame_time(speed: Speed) -> str:
    rate = f", {speed.frames_per_second:.0f} frames a second" if (speed.frames_per_second or 0) >= 1 else ""
    return f"{with_range(speed.milliseconds, speed.milliseconds_range)} a frame{rate}"


def headline(speed: Speed) -> str:
    by = "by the compiler" if speed.source == "compiler" else "as estimated"
    return f"{frame_time(speed)}, from {speed.cycles / 1e6:.2f} million cycles {by}"


def engine_times(speed: Speed) -> dict[str, float]:
    """Returns the milliseconds of each engine, the largest first."""
    times = {
        name: sum(one.milliseconds for one in speed.layers if one.engine == name) for name in speed.engines
    }
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def engine_shares(speed: Speed) -> str:
    return ", ".join(
        f"{ENGINES.get(engine, engine)} ({engine}) {time / speed.milliseconds:.0%}"
        for engine, time in engine_times(speed).items()
    )


def costliest(speed: Speed, count: int) -> list[LayerTime]:
    return sorted(speed.layers, key=lambda layer: -layer.milliseconds)[:count]


def price_text(price: Price) -> str:
    return f"Price of {price.what}: {time_text(price.milliseconds)}."


def advice_text(gain: Price, speed: Speed) -> str:
    return (
        f"To save {time_text(gain.milliseconds)} ({gain.milliseconds / speed.milliseconds:.0%}), {gain.what}."
    )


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
                time_text(layer.milliseconds),
                f"{layer.milliseconds / speed.milliseconds:.0%}",
            )
            for layer in costliest(speed, _SHOWN)
        ),
    )
    for line in (
        *(price_text(price) for price in speed.prices),
        *(advice_text(gain, speed) for gain in speed.advice),
        SIZE_ADVICE,
    ):
        console.say(line)
    console.say(PREDICTION.format(speed), "dim")
