"""Drops duplicates, holds pictures back for measuring, and takes a varied set of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from pipeline.calibration.scenes import scenes_of
from pipeline.output.verdict import MOST_UNSEEN, ONE_IN
from pipeline.pictures.files import depth_doubts, has_unknown_depth, read_picture
from pipeline.progress import track

_Item = TypeVar("_Item")

_LOOKED_AT = 2000  # pictures, evenly spread; more would add time and hardly any variety
_SIDE = 32  # of the thumbnail that tells duplicates
_SAME_WITHIN = 3  # grey levels in each thumbnail pixel: what saving a JPEG again changes


@dataclass(frozen=True)
class Choice:
    calibration: tuple[Path, ...]
    unseen: tuple[Path, ...]
    notes: tuple[str, ...]
    doubts: tuple[str, ...] = ()  # about pictures that may have been read wrongly
    unseen_scenes: int = 0  # that were held back whole
    unseen_of_known_scenes: int = 0  # pictures that were held back from the end of a calibrated scene


@dataclass(frozen=True)
class HeldBack:
    """Positions of pictures. A scene that is held back may have more pictures than are measured on."""

    unseen: list[int]
    whole: list[list[int]]  # the scenes that calibration may not use
    ends: list[int]  # those of `unseen` that belong to other scenes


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
    held = HeldBack([], [], [])
    if hold_back:
        held = held_back([[distinct[at] for at in scene] for scene in scenes_of(thumbnails[distinct])], count)
    rest = sorted(set(distinct).difference(held.ends, *held.whole))
    features = np.array([_features(thumbnails[index], coarse[index]) for index in rest])
    chosen = [rest[position] for position in _varied(features, count)]

    notes = [f"{len(chosen)} of {len(pictures)} pictures"]
    if len(looked_at) < len(pictures):
        notes.append(f"looked at {len(looked_at)}, evenly spread")
    if duplicates := len(looked_at) - len(distinct):
        notes.append(f"{duplicates} dropped as duplicates")
    if held.unseen:
        notes.append(f"{len(held.unseen)} held back to measure accuracy")
    if held.ends:
        notes.append(
            f"the scenes are few, so {len(held.ends)} of those are the last frames of a calibrated scene"
        )
    return Choice(
        tuple(looked_at[i] for i in chosen),
        tuple(looked_at[i] for i in held.unseen),
        tuple(notes),
        depth_doubts("calibration.images", dim),
        len(held.whole),
        len(held.ends),
    )


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    count = min(count, len(items))
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


def held_back(scenes: Sequence[list[int]], count: int) -> HeldBack:
    """Holds back a quarter of the pictures, or those beyond `count` if they are more, up to MOST_UNSEEN.

    They come from whole scenes, as far as calibration can spare those: it keeps two thirds of the scenes and of
    the pictures, unless it needs fewer. The rest are the last frames of the longest scenes.
    """
    total = sum(map(len, scenes))
    wanted = min(MOST_UNSEEN, max(total // ONE_IN, total - count, 1), total - 1)
    most_scenes = min(wanted, max(len(scenes) * wanted // total, len(scenes) // 3))
    room = max(wanted, total - count, total // 3)
    preferred = {scene[0] for scene in spread(scenes, most_scenes)}
    whole: list[list[int]] = []
    kept = []
    for scene in sorted(scenes, key=lambda scene: (scene[0] not in preferred, len(scene))):
        if len(whole) < most_scenes and len(scene) <= room:
            whole.append(scene)
            room -= len(scene)
        else:
            kept.append(list(scene))
    middles = [scene[len(scene) // 2] for scene in whole]
    others = sorted({at for scene in whole for at in scene}.difference(middles))
    unseen = middles + spread(others, wanted - len(middles))
    ends = [max(kept, key=len).pop() for _ in range(wanted - len(unseen))]
    return HeldBack(sorted(unseen + ends), whole, ends)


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
