"""Makes the model take the camera's frames: another layout, and a crop, a Resize and padding for another size.

The Resize has `sizes`, since rounded scales can lose a row. Padding is a Concat with a constant block, since
older Acuity turns a Pad before a Conv into zeros, whatever its value. The speed stage replaces the Concat
where it can.
"""

import numpy as np
import onnx
import onnx_ir as ir

from pipeline import limits
from pipeline.errors import Refused
from pipeline.graph.edit import Draft
from pipeline.graph.front import Front
from pipeline.graph.ports import ImageInput, axes_of, opset_of, shape_text
from pipeline.graph.runtime import Tensors
from pipeline.portable.fit import Fit, Interpolation, Placement, Size, Window
from pipeline.portable.preprocessing import Layout, from_images, to_images
from pipeline.stages.lower.stage import raise_to_11
from pipeline.stages.state import State, Step
from pipeline.targets.timing.advice import CAMERA_RESIZE
from pipeline.verify.claims import Outcome, Same

# What makes ONNX's Resize equal cv2.resize.
_RESIZE: dict[Interpolation, dict[str, str]] = {
    "linear": {"mode": "linear", "coordinate_transformation_mode": "half_pixel"},
    "cubic": {"mode": "cubic", "coordinate_transformation_mode": "half_pixel"},
    "nearest": {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
}


def run(state: State) -> Step:
    model, image, section, preprocessing = state.model, state.image, state.config.camera, state.preprocessing
    if not (image and section):
        return Step()
    axes, layout = axes_of(model, image), section.layout or image.layout
    limits.require_small_input(
        "camera", [axes["n"], axes["c"], section.height or axes["h"], section.width or axes["w"]]
    )
    fit = state.config.preprocess.fitting if state.config.preprocess else Fit()
    pad = np.array([fit.pad], np.float32)
    if preprocessing:
        pad = pad if preprocessing.apply == "graph" else preprocessing.normalise(pad)
        frame = Size(section.height or preprocessing.frame.height, section.width or preprocessing.frame.width)
        preprocessing = preprocessing._replace(frame=frame, layout=layout)
    outcome = apply(model, image, height=section.height, width=section.width, layout=layout, fit=fit, pad=pad)
    return Step(outcome, {"image": ImageInput(image.name, layout), "preprocessing": preprocessing})


def apply(
    model: onnx.ModelProto,
    image: ImageInput,
    *,
    height: int | None,
    width: int | None,
    layout: Layout,
    fit: Fit,
    pad: np.ndarray,
) -> Outcome:
    """`pad` is what the padding holds, as the model takes it: one value, or one a channel."""
    axes = axes_of(model, image)
    wanted = axes | {"h": height or axes["h"], "w": width or axes["w"]}
    notes = [f"takes {layout.upper()}"] if layout != image.layout else []
    if wanted == axes and not notes:
        return Outcome(model, notes=("the camera's frames fit the network",))
    network = None
    if wanted == axes:
        front = Front(model, image, layout, wanted)
        result = front.start
    else:
        channels, rows, columns = axes["c"], axes["h"], axes["w"]
        if not (isinstance(channels, int) and isinstance(rows, int) and isinstance(columns, int)):
            raise Refused(
                f"camera: frames cannot be fitted to an input of {shape_text([channels, rows, columns])}; "
                "set input.height and input.width to numbers"
            )
        network, frame = Size(rows, columns), Size(height or rows, width or columns)
        placement = fit.placement(frame, network)
        front = Front(raise_to_11(model), image, layout, wanted)
        builder = _Builder(front.draft, front.start, axes["n"], channels, omit_unused=opset_of(model) >= 13)
        builder.crop(placement.taken, frame)
        builder.resize(placement, fit.interpolation)
        builder.pad(placement.placed, network, pad)
        result = builder.value
        notes.insert(0, f"{frame} {', '.join(builder.steps)}")

    def feed(inputs: Tensors) -> Tensors:
        frames = to_images(inputs[image.name], layout)
        if network:
            frames = np.stack([fit.apply(one, network, pad) for one in frames])
        return inputs | {image.name: from_images(frames, image.layout)}

    claim = Same(feed, says="same as fitting in OpenCV" if network else "same as transposing in NumPy")
    return Outcome(front.finish(result), claim, ("; ".join(notes),))


class _Builder:
    """Adds each step that is needed behind `value`, an NCHW tensor."""

    def __init__(
        self, draft: Draft, value: ir.Value, batch: object, channels: int, *, omit_unused: bool
    ) -> None:
        self._draft, self._start, self._batch, self._channels = draft, value, batch, channels
        self._omit_unused = omit_unused
        self.value = value
        self.steps: list[str] = []

    def crop(self, taken: Window, frame: Size) -> None:
        if taken.size == frame:
            return
        rows, columns = taken.slices
        bounds = [rows.start, columns.start], [rows.stop, columns.stop], [2, 3], [1, 1]
        self.value = self._draft.op("Slice", [self.value, *map(self._integers, bounds)], "prep_crop")
        self.steps.append(f"cropped to {taken.size}")

    def resize(self, placement: Placement, interpolation: Interpolation) -> None:
        source, target = placement.taken.size, placement.placed.size
        if source == target:
            return
        if interpolation not in _RESIZE:
            raise Refused(
                f'preprocess.interpolation: no ONNX Resize equals OpenCV\'s "{interpolation}"; use "linear", '
                "or leave out camera.height and camera.width and fit the frames on the host"
            )
        self.steps.append(f"resized to {target}")
        sides = {2: (source.height, target.height), 3: (source.width, target.width)}
        if interpolation == "nearest" and any(_rounds_apart(*side) for side in sides.values()):
            for axis, side in sides.items():
                picks = self._integers(_nearest(*side).tolist())
                self.value = self._draft.op("Gather", [self.value, picks], CAMERA_RESIZE, axis=axis)
            return
        # Opset 11 wants empty tensors for roi and scales, and later ones want none.
        unused = [
            None if self._omit_unused else self._draft.constant(f"prep_{name}", [], np.float32)
            for name in ("roi", "scales")
        ]
        inputs = [self.value, *unused, self._shape(target)]
        self.value = self._draft.op("Resize", inputs, CAMERA_RESIZE, **_RESIZE[interpolation])

    def pad(self, placed: Window, network: Size, pad: np.ndarray) -> None:
        if placed.size == network:
            return
        below, right = network.height - placed.top - placed.height, network.width - placed.left - placed.width
        self._join(2, Size(placed.top, placed.width), Size(below, placed.width), pad)
        self._join(3, Size(network.height, placed.left), Size(network.height, right), pad)
        self.steps.append(f"padded to {network}")

    def _join(self, axis: int, before: Size, after: Size, pad: np.ndarray) -> None:
        parts = [*self._block(before, pad), self.value, *self._block(after, pad)]
        if len(parts) > 1:
            self.value = self._draft.op("Concat", parts, "prep_padded", axis=axis)

    def _block(self, size: Size, pad: np.ndarray) -> list[ir.Value]:
        if not size.height * size.width:
            return []
        values = np.reshape(pad, (1, -1, 1, 1))
        if isinstance(self._batch, int):
            shape = (self._batch, self._channels, size.height, size.width)
            return [self._draft.constant("prep_padding", np.broadcast_to(values, shape), np.float32)]
        constant = self._draft.constant("prep_padding", values, np.float32)
        return [self._draft.op("Expand", [constant, self._shape(size)], "prep_block")]

    def _shape(self, size: Size) -> ir.Value:
        rest = [self._channels, size.height, size.width]
        if isinstance(self._batch, int):
            return self._integers([self._batch, *rest])
        whole = self._draft.op("Shape", [self._start], "prep_shape")
        batch = self._draft.op("Gather", [whole, self._integers([0])], "prep_batch")
        return self._draft.op("Concat", [batch, self._integers(rest)], "prep_sizes", axis=0)

    def _integers(self, values: list[int]) -> ir.Value:
        return self._draft.constant("prep_lengths", values, np.int64)


def _nearest(source: int, target: int) -> np.ndarray:
    """The source position that OpenCV takes for each target position."""
    return np.minimum(np.floor(np.arange(target) * (1 / (target / source))), source - 1).astype(int)


def _rounds_apart(source: int, target: int) -> bool:
    """Whether a Resize, in float32 or exactly, would take another pixel than OpenCV where one falls on an edge."""
    single = np.arange(target, dtype=np.float32) / (np.float32(target) / np.float32(source))
    exact = np.arange(target) * source // target
    return not (np.array_equal(single.astype(int), exact) and np.array_equal(_nearest(source, target), exact))
