"""Drops duplicates, holds pictures back for measuring, and takes a varied set of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from pipeline.pictures.files import depth_doubts, has_unknown_depth, read_picture
from pipeline.progress import track

_Item = TypeVar("_Item")

_LOOKED_AT = 2000  # pictures, evenly spread; more would add time and hardly any variety
_SIDE = 32  # of the thumbnail that tells duplicates
_SAME_WITHIN = 3  # grey levels in each thumbnail pixel: what saving a JPEG again changes
_MOST_UNSEEN = 32
_ENOUGH_UNSEEN = 8


@dataclass(frozen=True)
class Choice:
    calibration: tuple[Path, ...]
    unseen: tuple[Path, ...]
    notes: tuple[str, ...]
    doubts: tuple[str, ...] = ()  # about pictures that may have been read wrongly


def choose(pictures: Sequence[Path], count: int, *, hold_back: bool) -> Choice:
    looked_at = spread(pictures, max(_LOOKED_AT, 2 * count))
    thumbnails = np.empty((len(looked_at), _SIDE, _SIDE, 3), np.uint8)
    dim = []
    for index, path in enumerate(track(looked_at, "Reading pictures")):
        picture = read_picture(path)
        thumbnails[index] = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        if has_unknown_depth(path, picture):
            dim.append(path)
    coarse = np.array(
        [cv2.resize(small, (4, 4), interpolation=cv2.INTER_AREA).ravel() for small in thumbnails]
    )
    distinct = _distinct(thumbnails, coarse.astype(np.int16))
    unseen = spread(distinct, _spare(len(distinct), count)) if hold_back else []
    rest = sorted(set(distinct) - set(unseen))
    features = np.array([_features(thumbnails[index], coarse[index]) for index in rest])
    chosen = [rest[position] for position in _varied(features, count)]

    notes = [f"{len(chosen)} of {len(pictures)} pictures"]
    if len(looked_at) < len(pictures):
        notes.append(f"looked at {len(looked_at)}, evenly spread")
    if duplicates := len(looked_at) - len(distinct):
        notes.append(f"{duplicates} dropped as duplicates")
    if unseen:
        notes.append(f"{len(unseen)} held back to measure accuracy")
    return Choice(
        tuple(looked_at[i] for i in chosen),
        tuple(looked_at[i] for i in unseen),
        tuple(notes),
        depth_doubts("calibration.images", dim),
    )


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    count = min(count, len(items))
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


def _spare(distinct: int, count: int) -> int:
    """How many to hold back: those beyond `count`, or a quarter where they are too few to measure on."""
    beyond = distinct - count
    wanted = beyond if beyond >= _ENOUGH_UNSEEN else max(beyond, distinct // 4, 1)
    return min(wanted, _MOST_UNSEEN, distinct - 1)


def _distinct(thumbnails: np.ndarray, coarse: np.ndarray) -> list[int]:
    kept = np.zeros(len(thumbnails), bool)
    for index, small in enumerate(thumbnails):
        alike = kept[:index] & (np.abs(coarse[:index] - coarse[index]).max(axis=1) <= _SAME_WITHIN)
        kept[index] = all(
            cv2.norm(small, thumbnails[other], cv2.NORM_INF) > _SAME_WITHIN for other in np.flatnonzero(alike)
        )
    return np.flatnonzero(kept).tolist()


def _features(thumbnail: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Colour by region, contrast and fine detail."""
    values = thumbnail.astype(np.float32)
    detail = [np.abs(np.diff(values, axis=axis)).mean((0, 1)) for axis in (0, 1)]
    return np.concatenate([coarse, 4 * values.std((0, 1)), 8 * np.concatenate(detail)], dtype=np.float32)


def _varied(features: np.ndarray, count: int) -> list[int]:
    """Starts at the most typical picture, and keeps adding the one least like all that were taken."""
    if len(features) <= count:
        return list(range(len(features)))
    taken = [int(np.square(features - features.mean(0)).sum(1).argmin())]
    distance = np.full(len(features), np.inf)
    while len(taken) < count:
        distance = np.minimum(distance, np.square(features - features[taken[-1]]).sum(1))
        distance[taken[-1]] = -1
        taken.append(int(distance.argmax()))
    return sorted(taken)
