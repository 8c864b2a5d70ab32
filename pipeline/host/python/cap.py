"""The caps on a picture's results. They bound the time of decoding when a model gives every cell a high score."""

import sys

import model


class Cap:
    """A decoder that leaves something out because of a cap says so on standard error, once for each `Cap`."""

    def __init__(self, most_results: int = model.MOST_DETECTIONS) -> None:
        self.most_results = most_results
        grown = most_results * model.MOST_CANDIDATES // model.MOST_DETECTIONS
        self.most_candidates = max(model.MOST_CANDIDATES, grown)
        self.is_reached = False

    def apply(self, found: list, passed: int) -> list:
        """Returns the results that stay, and reports the cap, if any, that left something out.

        `found` has up to one result more than the cap allows. `passed` counts the candidates whose score passes.
        """
        has_more = len(found) > self.most_results
        if has_more or passed > self.most_candidates:
            reached = f"{self.most_results} results" if has_more else f"{self.most_candidates} candidates"
            self._report(
                f"the cap of {reached} was reached, so those with lower scores were left out; "
                f"lift it with a --max-results above {self.most_results}"
            )
        return found[: self.most_results]

    def check_exported_rows(self, passed: int, lowest: float) -> None:
        """Reports the cap of an export that chooses its own rows, if they are all taken."""
        if passed == model.EXPORTED_ROWS and lowest >= model.CONFIDENT:
            self._report(
                f"all {passed} rows that the model gives hold an object, so there may be more; "
                "--max-results cannot lift this cap, so export the model with a higher one"
            )

    def _report(self, finding: str) -> None:
        if not self.is_reached:
            print(f"warning: {finding}", file=sys.stderr)
        self.is_reached = True
