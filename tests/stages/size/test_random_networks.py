"""A random network, built at two sizes: changing the first gives the second, or a refusal."""

import random

import numpy as np
import pytest

from pipeline.errors import Refused
from tests.stages.size.nets import assert_becomes, cells, export

COUNT = 60


def strided(net, y, choose):
    return net.conv(y, choose([4, 8, 16]), choose([1, 3, 5]), 2)


def pooled(net, y, choose):
    return net(
        choose(["MaxPool", "AveragePool"]), y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=0
    )


def shuffled(net, y, choose):
    n, c, h, w = net.shape(y)
    y = net("Transpose", net("Reshape", y, [n, 2, choose([c // 2, -1]), h, w]), perm=[0, 2, 1, 3, 4])
    return net("Reshape", y, choose([[n, c, h, w], [n, -1, h, w], [-1, c, h, w], [0, c, -1, w]]))


def gated(net, y, choose):
    n, c, h, w = net.shape(y)
    gate = net("AveragePool", y, kernel_shape=[h, w], strides=choose([[1, 1], [h, w]]))
    return net("Mul", y, choose([gate, net("Expand", gate, [n, c, h, w]), net("Tile", gate, [1, 1, h, w])]))


def hourglass(net, y, choose):
    low = net.conv(y, net.shape(y)[1], stride=2)
    return net("Add", y, net.resize_to(low, net.shape(y)[2:], choose(["nearest", "linear"])))


def with_coordinates(net, y, choose):
    n, _, h, w = net.shape(y)
    grid = choose([cells(h, w), (cells(h, w) + 0.5) / [w, h], cells(h, w) / [w - 1, h - 1] * 2 - 1])
    return net.conv(net("Concat", y, np.broadcast_to(grid.transpose(2, 0, 1), (n, 2, h, w)), axis=1), 8, 1)


def trimmed(net, y, choose):
    h, w = net.shape(y := net("Pad", y, [0, 0, 1, 1] * 2))[2:]
    return net("Slice", y, [1, 1], choose([[h - 1, w - 1], [-1, -1]]), [2, 3])


def through_tokens(net, y, choose):
    n, c, h, w = net.shape(y)
    y = net(
        "Transpose", net("Reshape", y, choose([[n, c, h * w], [n, -1, h * w], [n, c, -1]])), perm=[0, 2, 1]
    )
    y = net("Reshape", net("MatMul", y, net.learned(c, c)), [n, h, w, c])
    return net("Transpose", y, perm=[0, 3, 1, 2])


BLOCKS = [strided, pooled, shuffled, gated, hourglass, with_coordinates, trimmed, through_tokens]


def network_of(seed):
    def network(net):
        chance = random.Random(seed)
        y, rows, grids = net.conv("x", 8, stride=2), [], []
        for block in chance.sample(BLOCKS, 5):
            y = block(net, y, chance.choice)
            n, _, h, w = net.shape(y)
            if chance.random() < 0.5 or not rows:
                rows.append(
                    net("Reshape", net("Transpose", net.conv(y, 2, 1), perm=[0, 2, 3, 1]), [n, h * w, 2])
                )
                grids.append(cells(h, w).reshape(-1, 2) + 0.5)
        return [y, net("Add", net("Concat", *rows, axis=1), np.concatenate(grids))]

    return network


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(20, COUNT, 20))]
)
def test_the_twin_or_a_refusal(first):
    refused = []
    for seed in range(first, first + 20):
        chance = random.Random(-seed)
        before, after = ([chance.choice([32, 32, 33, 48, 57, 64]) for _ in "hw"] for _ in range(2))
        batches = chance.choice([(1, 1), (1, 2), (2, 1)]) if before != after else (1, 2)
        model = export(network_of(seed), *before, batches[0], constants_as_nodes=seed % 2)
        try:
            assert_becomes(model, export(network_of(seed), *after, batches[1]), tolerance=1e-4)
        except Refused as refusal:
            refused.append(f"{seed}: {refusal}")
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, from {before} to {after}") from error
    assert len(refused) <= 2, refused
