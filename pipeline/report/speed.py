"""What the terminal and the HTML page say of a frame's time on the NPU."""

from pipeline.report import console
from pipeline.targets.timing.speed import LayerTime, Price, Speed, milliseconds

ENGINES = {"NN": "convolution cores", "TP": "tensor processors", "SH": "shader"}
PREDICTION = (
    "A prediction from the vendor compiler's model of the {0.chip} at {0.megahertz} MHz; nothing ran on a board, "
    "and the host's work is not counted. For four networks with published times, that model gave 0.7 to 1.7 times "
    "as much."
)
_SHOWN = 5  # layers on the terminal


def time_text(cycles: int, speed: Speed) -> str:
    time = milliseconds(cycles, speed.megahertz)
    return f"{time:.{1 if time >= 10 else 2}f} ms"


def frame_time(speed: Speed) -> str:
    rate = f", {speed.frames_per_second:.0f} frames a second" if (speed.frames_per_second or 0) >= 1 else ""
    return f"{time_text(speed.cycles, speed)} a frame{rate}"


def headline(speed: Speed) -> str:
    by = "by the compiler" if speed.source == "compiler" else "as estimated"
    return f"{frame_time(speed)} ({speed.cycles / 1e6:.2f} million cycles, {by})"


def engine_shares(speed: Speed) -> str:
    return ", ".join(
        f"{ENGINES.get(engine, engine)} ({engine}) {cycles / speed.cycles:.0%}"
        for engine, cycles in speed.engines.items()
    )


def costliest(speed: Speed, count: int) -> list[LayerTime]:
    return sorted(speed.layers, key=lambda layer: -layer.cycles)[:count]


def price_text(price: Price, speed: Speed) -> str:
    return f"Price of {price.what}: {time_text(price.cycles, speed)}."


def advice_text(gain: Price, speed: Speed) -> str:
    return f"To save {time_text(gain.cycles, speed)} ({gain.cycles / speed.cycles:.0%}), {gain.what}."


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
                time_text(layer.cycles, speed),
                f"{layer.cycles / speed.cycles:.0%}",
            )
            for layer in costliest(speed, _SHOWN)
        ),
    )
    for line in (
        *(price_text(price, speed) for price in speed.prices),
        *(advice_text(gain, speed) for gain in speed.advice),
    ):
        console.say(line)
    console.say(PREDICTION.format(speed), "dim")
