"""Compares the chip that a listing names with the one that a model was prepared for."""

from pipeline.board.readers import Listing
from pipeline.targets.boards import Target, board_with, chip_text

_OWN_CHIP = "A .nb runs only on its own chip."


def wrong_chip(target: Target | None, listing: Listing) -> tuple[str, str] | None:
    """Returns the finding and the fix. Without a target, the chip of any of prep's boards will do."""
    if listing.chip is None:
        return None
    board = board_with(listing.chip)
    if board and (target is None or board == target.board):
        return None
    found = f"{'The log is from' if listing.kind == 'log' else 'It was compiled for'} chip {chip_text(listing.chip)}"
    again = "convert with the script that `prep run` writes, which names the right chip to the toolkit"
    if target is None:
        return f"{found}, which none of prep's boards has.", f"{_OWN_CHIP} Set target.board, and {again}."
    wanted = chip_text(npu.id) if (npu := target.chip.npu) else f"{target.facts.called}, which runs no .nb"
    other = f' If your board has that chip, set target.board = "{board}" and run prep again.' if board else ""
    return (
        f"{found}, and the model is for {wanted}.",
        f"{_OWN_CHIP} For {target.facts.called}, {again}.{other}",
    )
