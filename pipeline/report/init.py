"""What `prep init` prints."""

import json
from pathlib import Path

from pipeline.commands.init.evidence import as_json, conclusions
from pipeline.commands.init.keys import stated_facts
from pipeline.commands.init.propose import Proposal, Request
from pipeline.errors import listed, printable, quoted
from pipeline.report import console
from pipeline.report.wording import command
from pipeline.stages.recipe.search import FEWEST_PICTURES
from pipeline.targets.boards import BOARDS


def heading(model: Path, board: str) -> list[str]:
    """The config's first lines."""
    return [
        f"Prepares {quoted(model.name)} for {BOARDS[board].called}. Paths are relative to this file.",
        "A model's file does not say how it was trained, and pictures show only some of the wrong guesses:",
        "compare each line marked as a guess with the training code. [guessed] lists them.",
    ]


def print_json(file: Path, proposal: Proposal) -> None:
    console.print_json(
        {
            "file": printable(file),
            "preset": proposal.preset,
            "guesses": proposal.guesses,
            "search": proposal.finding and as_json(proposal.finding),
            "warnings": proposal.warnings,
            "next": [command("prep run", file)],
        }
    )


def print_proposal(file: Path, request: Request, proposal: Proposal) -> None:
    origin = "for the task that the file states" if proposal.is_task_stated else "recognised from the outputs"
    preset = f"the preset {proposal.preset}, {'as asked' if request.preset else origin}"
    console.say(
        f"Wrote {file}, with {preset if proposal.preset else 'no preset: the model was not recognised'}."
    )
    if facts := stated_facts(proposal.stated):
        console.say(f"The file states {listed(facts)}.")
    for warning in proposal.warnings:
        console.say(f"\n{warning}", "yellow")
    if solved := proposal.solved:
        console.say(f"\nYour example gives the preprocessing, to within {solved.error:.1f} grey levels.")
    if finding := proposal.finding:
        console.say("\nTried on your pictures, with the evidence in the config:")
        for line in conclusions(finding):
            console.say(f"  {line}")
    elif request.images and any(name.startswith("preprocess.") for name in proposal.guesses):
        console.say(f"\nNo other preprocessing was tried: that takes {FEWEST_PICTURES} different pictures.")
    if proposal.guesses:
        console.say("\nThese are guesses. `prep run` doubts those that the pictures do not settle:", "yellow")
        for name, value in proposal.guesses.items():
            console.say(f"  {name} = {json.dumps(value) if isinstance(value, bool | list) else value}")
    if not request.images:
        console.say("\nThe toolkit's scripts need pictures: add --images to the next command.")
    console.say(f"\nNext:\n  {command('prep run', file)}")
