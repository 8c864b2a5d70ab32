"""A very small YOLOX: Focus stem, SiLU, depthwise Convs and three decoupled heads."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from scripts.sample.drawing import METADATA

STRIDES = (8, 16, 32)


def _conv(given: int, made: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(given, made, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(made), nn.SiLU())


def _separable(given: int, made: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(*_conv(given, given, kernel, stride, groups=given), *_conv(given, made))


class Stage(nn.Module):
    """Halves the size, then refines with a residual block for each of `kernels`."""

    def __init__(self, given: int, made: int, kernels: tuple[int, ...]) -> None:
        super().__init__()
        self.down = _separable(given, made, stride=2)
        self.blocks = nn.ModuleList(_separable(made, made, kernel) for kernel in kernels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        for block in self.blocks:
            x = x + block(x)
        return x


class Head(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.tower = _separable(channels, channels)
        self.box, self.object, self.kind = (nn.Conv2d(channels, made, 1) for made in (4, 1, classes))
        assert self.object.bias is not None
        nn.init.constant_(self.object.bias, -4)  # nearly every cell is background

    def forward(self, x: Tensor) -> Tensor:
        """Scores are logits in training, and pass through a Sigmoid in the export."""
        x = self.tower(x)
        scores = [self.object(x), self.kind(x)]
        if not self.training:
            scores = [score.sigmoid() for score in scores]
        return torch.cat([self.box(x), *scores], 1)


class Yolox(nn.Module):
    """BGR pixels of 0 to 255 in; out, a row for each cell of each stride: box, objectness and classes."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.columns = 5 + classes
        self.stem = _conv(12, 16, 3, stride=2)
        self.stage8, self.stage16 = Stage(16, 24, (3,)), Stage(24, 48, (3,))
        # A cell must see all four sides of a large rectangle, or it takes bare ground for one.
        self.stage32 = Stage(48, 64, (5, 3, 3))
        self.lateral32, self.merge16 = _conv(64, 48), _conv(96, 48)
        self.lateral16, self.merge8 = _conv(48, 24), _conv(48, 24)
        self.up = nn.Upsample(scale_factor=2)
        self.head8, self.head16, self.head32 = (Head(channels, classes) for channels in (24, 48, 64))

    def forward(self, images: Tensor) -> Tensor:
        focus = torch.cat([images[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)], 1)
        at8 = self.stage8(self.stem(focus))
        at16 = self.stage16(at8)
        at32 = self.stage32(at16)
        at16 = self.merge16(torch.cat([self.up(self.lateral32(at32)), at16], 1))
        at8 = self.merge8(torch.cat([self.up(self.lateral16(at16)), at8], 1))
        heads = [self.head8(at8), self.head16(at16), self.head32(at32)]
        batch = len(images) if self.training else 1
        return torch.cat([head.reshape(batch, self.columns, -1) for head in heads], 2).permute(0, 2, 1)


def export(network: Yolox, side: int) -> onnx.ModelProto:
    """The form that YOLOX's own exporter writes: opset 11, boxes not decoded. The class names are added."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # only the deprecated exporter writes opset 11
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, side, side),),
            file,
            input_names=["images"],
            output_names=["output"],
            opset_version=11,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    model.graph.name = "yolox_shapes"
    onnx.helper.set_model_props(model, METADATA)
    return model
