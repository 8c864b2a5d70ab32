"""Trains the sample on freshly drawn pictures."""

import sys

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot
from torchvision.ops import generalized_box_iou_loss

from scripts.sample.drawing import CLASSES, Scene, draw_scene
from scripts.sample.network import STRIDES, Yolox

# Pictures, height, width, largest side, most shapes. The wide batch has much bare ground.
BATCHES = ((10, 128, 128, 100, 8), (4, 224, 224, 170, 12), (2, 288, 416, 170, 14))
SMALLEST_SIDE = 18
# Wider logits would move the automatic cut behind the Sigmoids, and so change the shipped config's outputs.
LARGEST_LOGIT = 8
SIDES_BY_STRIDE = {8: (0, 44), 16: (40, 96), 32: (88, np.inf)}


def train(seed: int, steps: int) -> Yolox:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    network = Yolox(len(CLASSES))
    # With a high rate and no weight decay the channels' ranges drift apart, as they have in YOLOX-Nano.
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 7e-2, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        count, height, width, largest, tries = BATCHES[step % len(BATCHES)]
        scenes = [
            _as_from_a_camera(rng, draw_scene(rng, height, width, (SMALLEST_SIDE, largest), int(shapes)))
            for shapes in rng.integers(1, tries + 1, count)
        ]
        bgr = torch.from_numpy(np.stack([scene.picture for scene in scenes])).flip(3)
        loss = _loss(network(bgr.permute(0, 3, 1, 2).float()), scenes, _cells(height, width))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.2f}", file=sys.stderr)
    return network


def _as_from_a_camera(rng: np.random.Generator, scene: Scene) -> Scene:
    """Now and then blurred or noisy, and with a letterbox's grey beyond the last shape."""
    picture = scene.picture
    if rng.random() < 0.4:
        picture = cv2.GaussianBlur(picture, (3, 3), rng.uniform(0.4, 1.2))
    if rng.random() < 0.3:
        picture = cv2.add(picture, rng.integers(16, size=picture.shape, dtype=np.uint8))
    right, bottom = scene.boxes[:, 2:].max(axis=0).astype(int)
    if rng.random() < 0.5:
        picture[rng.integers(bottom, picture.shape[0]) :] = 114
    if rng.random() < 0.5:
        picture[:, rng.integers(right, picture.shape[1]) :] = 114
    return Scene(picture, scene.boxes, scene.classes)


def _cells(height: int, width: int) -> np.ndarray:
    """Column, row and stride of each of the output's rows."""
    levels = []
    for stride in STRIDES:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    return np.concatenate(levels).astype(np.float32)


def _owners(scene: Scene, cells: np.ndarray) -> np.ndarray:
    """The shape that each cell must find, or -1. A shape has its four nearest cells at fitting strides."""
    owners = np.full(len(cells), -1)
    strides = cells[:, 2]
    for index, box in enumerate(scene.boxes):
        side = np.sqrt(np.prod(box[2:] - box[:2]))
        fitting = [stride for stride, (low, high) in SIDES_BY_STRIDE.items() if low <= side < high]
        away = np.abs(cells[:, :2] + 0.5 - (box[:2] + box[2:]) / 2 / strides[:, None]).max(axis=1)
        owners[np.isin(strides, fitting) & (away < 1)] = index
    return owners


def _loss(output: Tensor, scenes: list[Scene], cells: np.ndarray) -> Tensor:
    owners = np.stack([_owners(scene, cells) for scene in scenes])
    pairs = [(scene, owner[owner >= 0]) for scene, owner in zip(scenes, owners, strict=True)]
    boxes = torch.from_numpy(np.concatenate([scene.boxes[owner] for scene, owner in pairs]))
    classes = torch.from_numpy(np.concatenate([scene.classes[owner] for scene, owner in pairs]))
    owned = torch.from_numpy(owners >= 0)
    rows, at = output[owned], torch.from_numpy(cells[np.nonzero(owners >= 0)[1]])

    centres, sides = (rows[:, :2] + at[:, :2]) * at[:, 2:], rows[:, 2:4].exp() * at[:, 2:]
    found = torch.cat([centres - sides / 2, centres + sides / 2], 1)
    misplaced = generalized_box_iou_loss(found, boxes)
    # A better box gets a higher score, so that it is the one that survives NMS.
    wanted = one_hot(classes, len(CLASSES)) * (1 - misplaced.detach()).clamp(min=0.5)[:, None]
    # Coarse cells are few, and a false box from one of them is large.
    weights = torch.where(owned, 1, torch.from_numpy(cells[:, 2]) / STRIDES[0])
    total = (
        5 * misplaced.sum()
        + binary_cross_entropy_with_logits(output[..., 4], owned.float(), weights, reduction="sum")
        + 2 * binary_cross_entropy_with_logits(rows[:, 5:], wanted, reduction="sum")
        + 0.01 * (output[..., 4:].abs() - LARGEST_LOGIT).clamp(min=0).square().sum()
    )
    return total / len(rows)
