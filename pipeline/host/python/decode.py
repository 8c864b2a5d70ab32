"""From `tail.run`'s results to the task's answer. `model.DECODE` says which of these applies."""

import model
import numpy as np
import task

import fit


def classes(results: list, most: int = 5) -> tuple:
    """The likeliest classes and their probabilities, best first."""
    scores = task.run(results)[0].astype(np.float64).ravel()
    best = np.argsort(-scores, kind="mergesort")[:most]
    best = best[scores[best] != -1]  # -1 marks a class that outputs.classes leaves out.
    return best, scores[best]


def labels(results: list, picture_size: tuple) -> np.ndarray:
    """A class for each pixel of the picture; -1 where a crop hid the pixel from the network."""
    return _under_pixels(task.run(results)[0].astype(np.int32), picture_size, -1)


def values(results: list, picture_size: tuple) -> np.ndarray:
    """Channels x the picture's height x its width; NaN where a crop hid the pixel from the network."""
    return _under_pixels(np.nan_to_num(task.run(results)[0]), picture_size, np.nan)


def text(results: list) -> tuple:
    """The characters of a line, without spaces at its ends, and the mean of their scores."""
    labels, scores = task.run(results)
    names = [model.NAMES[int(label)] for label in labels]
    # A class counts at the first of the steps that repeat it. The blank's name is empty.
    steps = [
        step for step, name in enumerate(names) if name and (not step or labels[step] != labels[step - 1])
    ]
    inked = [step for step in steps if names[step] != " "]
    steps = [step for step in steps if inked and inked[0] <= step <= inked[-1]]
    return [names[step] for step in steps], float(np.nan_to_num(scores[steps]).mean()) if steps else 0.0


def vector(results: list) -> np.ndarray:
    return np.nan_to_num(task.run(results)[0])


def _under_pixels(cells: np.ndarray, picture_size: tuple, hidden: float) -> np.ndarray:
    rows, columns = (
        np.clip(np.floor(centres).astype(int), -1, count)
        for centres, count in zip(fit.in_cells(picture_size, cells.shape[-2:]), cells.shape[-2:])
    )
    # Both -1 and the length of an axis then meet the added row or column.
    bordered = np.pad(cells, [(0, 0)] * (cells.ndim - 2) + [(0, 1)] * 2, "constant", constant_values=hidden)
    return bordered.take(rows, -2).take(columns, -1)
