"""Shows what each speed rule gains by each chip's own compiler, on one network in which all of them have work.

    python -m scripts.npu_time.rules [--boards NAME ...]

It needs PREP_ACUITY_PYTHON. A rule that gains nothing belongs among the chip's `idle_rules` in targets/chips.py, and
the script ends with status 1 if one is missing there.
"""

import argparse
import sys

import onnx

from pipeline.stages.lower.stage import lower
from pipeline.stages.speed.stage import RULES
from pipeline.targets.chips import A311D_TIMING
from scripts.npu_time.compiler import NPUS, counted
from scripts.npu_time.networks import forms

LEAST_GAIN = 2000  # cycles


def rewritten() -> dict[str, tuple[onnx.ModelProto, onnx.ModelProto]]:
    """Returns the network before and after each rule. Each works on the last one's result, as for a VIM3."""
    model, pairs = lower(forms())[0], {}
    for rule in sorted(RULES, key=lambda rule: rule.name == "leaky"):  # That one would do the shuffles too.
        new, count = rule.rewrite(model, A311D_TIMING)
        assert count, f"the rule {rule.name} has no work in the network"
        pairs[rule.name] = model, (model := lower(new)[0])
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boards", nargs="+", choices=list(NPUS), default=list(NPUS)[1:])
    boards, missing = parser.parse_args().boards, []
    print(f"| Thousands of cycles saved | {' | '.join(boards)} |\n|---|{'---|' * len(boards)}")
    for name, (before, after) in rewritten().items():
        gains = {board: counted(before, board) - counted(after, board) for board in boards}
        print(f"| `{name}` | {' | '.join(f'{gain / 1000:.0f}' for gain in gains.values())} |", flush=True)
        missing += [
            f"{name} on {board}"
            for board, gain in gains.items()
            if gain < LEAST_GAIN and name not in NPUS[board].timing.idle_rules
        ]
    if missing:
        sys.exit(f"These gain nothing, and are not among the idle rules: {', '.join(missing)}")


if __name__ == "__main__":
    main()
