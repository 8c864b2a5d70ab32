"""Noise like that of 8-bit rounding, so that training can make the outputs steady against it.

In an ordinary network, one value that rounds the other way can move the outputs by ten levels or more. The
sample is there to try a toolchain with, so it should not.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

COARSER = 3  # the noise's width, in levels


def _level(values: Tensor) -> Tensor:
    return (values.max().clamp(min=0) - values.min().clamp(max=0)) / 255


def _noisy(values: Tensor) -> Tensor:
    noise = torch.zeros_like(values)
    noise[len(values) // 2 :].uniform_(-COARSER / 2, COARSER / 2)
    return torch.addcmul(values, noise, _level(values))


@contextmanager
def second_half_rounded(network: nn.Module) -> Iterator[None]:
    """Adds noise to the second half of each batch, in the tensors that an NPU stores."""
    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_hook(lambda _, __, output: _noisy(output)))
            elif isinstance(module, nn.Conv2d):
                hooks.enter_context(module.register_forward_pre_hook(lambda _, inputs: _noisy(inputs[0])))
        yield


def drift(output: Tensor, strides: Tensor) -> Tensor:
    """How far that noise moved each head's boxes, objectness and classes, in squared levels.

    Both halves of the batch hold the same pictures. The high power makes the worst cells count most.
    """
    drifts = []
    for stride in strides.unique():
        for part in output[:, strides == stride].tensor_split((4, 5), 2):
            exact, noisy = part.chunk(2)
            drifts.append(((noisy - exact) / (COARSER * _level(exact.detach()))).pow(8).mean().pow(1 / 4))
    return torch.stack(drifts).mean()
