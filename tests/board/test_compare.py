import functools
import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.board.compare import compare_dumps
from pipeline.errors import Refused
from pipeline.targets.encoding import Encoding
from tests.board.folders import dump, make_folder, picture

KINDS = {
    "graph": {"height": 24, "width": 40},
    "toolkit-bgr": {"height": 36, "width": 20, "apply": "toolkit", "color": "bgr"},
    "host-nhwc-int8": {"height": 24, "width": 40, "apply": "host", "layout": "nhwc", "dtype": "int8"},
    "gray-int16": {"height": 20, "width": 32, "color": "gray", "dtype": "int16"},
    "softmax": {"height": 24, "width": 40, "softmax": True},
}


QUICK = ("graph", "host-nhwc-int8")
EACH = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in KINDS]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return functools.cache(lambda name: make_folder(tmp_path_factory.mktemp(name), **KINDS[name]))


@pytest.fixture(params=EACH)
def folder(request, folders):
    return folders(request.param)


@pytest.fixture(params=[kind for kind in EACH if "gray" not in kind.values[0]])
def coloured(request, folders):
    return folders(request.param)


@pytest.fixture
def plain(folders):
    return folders("graph")


def rounded_otherwise(folder, outputs):
    """Up to two levels off, as an NPU is."""
    generator = np.random.default_rng(1)
    return [
        port.encoding.dequantize(
            port.encoding.quantize(values + generator.integers(-2, 3, values.shape) * port.encoding.scale)
        )
        if port.encoding
        else values.astype(np.float16).astype(np.float32)
        for port, values in zip(folder.manifest.outputs, outputs, strict=True)
    ]


def cause(folder, tmp_path, outputs, suffix=".txt", names=None):
    return compare_dumps(folder.path, dump(tmp_path, outputs, suffix, names)).cause


def for_input(folder, tmp_path, tensor):
    return cause(folder, tmp_path, rounded_otherwise(folder, folder.run(tensor)))


def test_the_reference_is_the_input_as_stored_and_the_simulations_outputs(folder):
    encoding = folder.manifest.inputs[0].encoding
    assert (folder.path / "board/input0.bin").read_bytes() == encoding.quantize(folder.input).tobytes()
    for index, values in enumerate(folder.run()):
        np.testing.assert_array_equal(
            np.load(folder.path / f"board/expected{index}.npy"), values, strict=True
        )


@pytest.mark.parametrize("suffix", [".txt", ".tensor", ".npy", ".bin"])
def test_rounding_is_a_match_in_each_float_form(folder, tmp_path, suffix):
    assert cause(folder, tmp_path, rounded_otherwise(folder, folder.run()), suffix) == "match"


@pytest.mark.parametrize("suffix", [".dat", ".npy"])
def test_raw_quantized_dumps_match(folder, tmp_path, suffix):
    stored = folder.stored(rounded_otherwise(folder, folder.run()))
    assert cause(folder, tmp_path, stored, suffix) == "match"


def test_the_float_models_outputs_are_no_mistake(folder, tmp_path):
    assert cause(folder, tmp_path, folder.run(model="model.onnx")) == "match"


def test_swapped_channels(coloured, tmp_path):
    tensor = coloured.manifest.preprocessing.to_input(coloured.frame[..., ::-1])
    assert for_input(coloured, tmp_path, tensor) == "channels-swapped"


@pytest.mark.parametrize("swap", [False, True])
def test_interleaved_input(coloured, tmp_path, swap):
    nchw = coloured.manifest.preprocessing.layout == "nchw"
    tensor = np.flip(coloured.input, 1 if nchw else 3) if swap else coloured.input
    assert (
        for_input(coloured, tmp_path, tensor.transpose((0, 2, 3, 1) if nchw else (0, 3, 1, 2)))
        == "interleaved-input"
    )


def test_an_input_transposed_to_follow_sizes_of_dim(folder, tmp_path):
    assert for_input(folder, tmp_path, folder.input.T) == "interleaved-input"


@pytest.mark.parametrize("factor", [1 / 255, 255, 0.5])
def test_input_scale(folder, tmp_path, factor):
    assert for_input(folder, tmp_path, folder.input * factor) == "input-scale"


def cut_short(folder, length):
    """The input of which only `length` bytes arrive."""
    encoding = folder.manifest.inputs[0].encoding
    data = encoding.quantize(folder.input).tobytes()
    return encoding.dequantize(np.frombuffer(data[:length].ljust(len(data), b"\0"), encoding.dtype))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_an_input_cut_short(tmp_path, layout, dtype):
    folder = make_folder(tmp_path, 36, 48, apply="host", layout=layout, dtype=dtype)
    values, width = folder.input.size, np.dtype(dtype).itemsize
    for length in {1960, values, values // 3, values // 3 * width, values // 4 * width} - {values * width}:
        outputs = rounded_otherwise(folder, folder.run(cut_short(folder, length)))
        result = compare_dumps(folder.path, dump(tmp_path, outputs))
        assert result.cause == "input-truncated"
        assert f"after {length:,} of" in result.summary
        assert "cannot tell" not in result.summary
        assert all(way in result.fix for way in ("QTENSOR_RAW_DATA", "host code", "NPU=openvx"))


def test_a_float_input_copied_by_its_count_of_elements(folder, tmp_path):
    tensor = folder.input.flatten()
    tensor[tensor.size // 4 :] = 0
    assert for_input(folder, tmp_path, tensor) == "input-truncated"


def test_a_cut_and_a_wrong_scale_that_leave_the_same_input_are_both_named(folders, tmp_path):
    folder = folders("host-nhwc-int8")
    result = compare_dumps(folder.path, dump(tmp_path, folder.run(cut_short(folder, 0))))
    assert result.cause == "input-scale"
    assert "cannot tell that from input-truncated" in result.summary
    assert "Compute x" in result.fix
    assert "QTENSOR_RAW_DATA" in result.fix


def test_pixels_copied_into_an_input_that_the_host_must_normalise(folders, tmp_path):
    folder = folders("host-nhwc-int8")
    tensor = folder.manifest.inputs[0].encoding.dequantize(folder.frame.view(np.int8))
    result = compare_dumps(folder.path, dump(tmp_path, folder.run(tensor)))
    assert result.cause == "input-scale"
    assert "(pixel / 255 - [0.4, 0.45, 0.5])" in result.fix


@pytest.mark.parametrize(
    "move",
    [
        lambda values: values.transpose(0, 2, 3, 1),
        lambda values: values.T,
        lambda values: values.reshape(values.shape[::-1]).T,
    ],
)
def test_transposed_outputs(folder, tmp_path, move):
    outputs = [
        move(values) if values.ndim == 4 else values for values in rounded_otherwise(folder, folder.run())
    ]
    assert cause(folder, tmp_path, outputs) == "output-transposed"


def test_not_dequantized(folder, tmp_path):
    assert (
        cause(folder, tmp_path, folder.stored(rounded_otherwise(folder, folder.run()))) == "not-dequantized"
    )


def test_half_dequantized(plain, tmp_path):
    stored = plain.stored(plain.run())
    scaled = [q * port.encoding.scale for q, port in zip(stored, plain.manifest.outputs, strict=True)]
    assert cause(plain, tmp_path, scaled) == "not-dequantized"
    assert cause(plain, tmp_path, [q.view(np.int8) for q in stored]) == "not-dequantized"


@pytest.mark.parametrize("names", [None, ["boxes", "scores", "coarse"], ["dump1", "dump2", "dump3"]])
def test_outputs_of_one_size_exchanged(folder, tmp_path, names):
    first, second, third = rounded_otherwise(folder, folder.run())
    assert cause(folder, tmp_path, [first, second, third], names=names) == "match"
    assert cause(folder, tmp_path, [second, first, third], names=names) == "outputs-swapped"


def test_raw_outputs_exchanged(plain, tmp_path):
    first, second, third = plain.stored(plain.run())
    assert cause(plain, tmp_path, [second, first, third], ".dat") == "outputs-swapped"


def test_outputs_of_unlike_sizes_exchanged(plain, tmp_path):
    assert cause(plain, tmp_path, plain.run()[::-1]) == "outputs-swapped"


def test_the_order_of_the_arguments_says_nothing(plain, tmp_path):
    assert compare_dumps(plain.path, dump(tmp_path, plain.run())[::-1]).cause == "match"
    result = compare_dumps(plain.path, dump(tmp_path, plain.run(), names=["b", "c", "a"])[::-1])
    assert result.cause == "match"
    assert [row.file[-5:] for row in result.outputs] == ["b.txt", "c.txt", "a.txt"]
    assert "placed by their values" in result.notes[0]


def test_one_dump_all_zero_point(folder, tmp_path):
    outputs = folder.run()
    outputs[1][:] = 0
    assert cause(folder, tmp_path, outputs) == "constant-output"
    assert cause(folder, tmp_path, folder.stored(outputs), ".dat") == "constant-output"


@pytest.mark.parametrize("suffix", [".txt", ".dat", ".bin", ".npy"])
@pytest.mark.parametrize("share", [0.25, 0.77])
def test_truncated(plain, tmp_path, suffix, share):
    files = dump(tmp_path, plain.stored(plain.run()) if suffix == ".dat" else plain.run(), suffix)
    data = files[1].read_bytes()
    files[1].write_bytes(data[: int(len(data) * share)])
    assert compare_dumps(plain.path, files).cause == "truncated"


def test_an_empty_dump_and_a_buffer_filled_in_part_are_truncated(plain, tmp_path):
    outputs = plain.run()
    assert cause(plain, tmp_path, [outputs[0][:0], *outputs[1:]]) == "truncated"
    outputs[0][0, 1:] = 0
    assert cause(plain, tmp_path, outputs) == "truncated"


def test_two_mistakes_at_once_are_both_named(plain, tmp_path):
    result = compare_dumps(plain.path, dump(tmp_path, plain.stored(plain.run(plain.input[:, ::-1]))))
    assert result.cause == "channels-swapped"
    assert "Also not-dequantized" in result.notes[0]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: folder.run(
            folder.manifest.preprocessing.to_input(folder.manifest.preprocessing.to_frame(picture(9)))
        ),
        lambda folder: folder.run(np.roll(folder.input, 3, 2)),
        lambda folder: folder.run(folder.input * 0.75),
        lambda folder: [np.random.default_rng(0).permutation(v.ravel()) for v in folder.run()],
        lambda folder: [values * 1.3 for values in folder.run()],
        lambda folder: [-values for values in folder.run()],
        lambda folder: [np.where(values == values.max(), np.nan, values) for values in folder.run()],
        lambda folder: [np.append(values, [1, 2, 3]) for values in folder.run()],
    ],
    ids=["other picture", "shifted", "darker", "shuffled", "gain", "negated", "nan", "longer"],
)
def test_what_no_usual_mistake_reproduces_is_unknown(folder, tmp_path, spoil):
    result = compare_dumps(folder.path, dump(tmp_path, spoil(folder)))
    assert result.cause == "unknown"
    assert "input0.bin" in result.fix
    assert "BINARY_RAW_DATA" not in result.fix


def with_other_scales(folder, factor):
    encodings = [port.encoding for port in folder.manifest.outputs]
    encodings = [
        replace(e, scale=e.scale * factor, zero_point=round(e.zero_point / factor)) for e in encodings
    ]
    return encodings, [e.quantize(values) for e, values in zip(encodings, folder.run(), strict=True)]


def test_raw_dumps_with_scales_a_little_unlike_the_simulations(plain, tmp_path):
    result = compare_dumps(plain.path, dump(tmp_path, with_other_scales(plain, 1.15)[1], ".dat"))
    assert result.cause == "match"
    assert "--compiled" in result.notes[0]


def test_raw_dumps_with_far_other_scales_need_the_compiled_network(plain, tmp_path):
    encodings, stored = with_other_scales(plain, 2)
    files = dump(tmp_path, stored, ".dat")
    result = compare_dumps(plain.path, files)
    assert (result.cause, "--compiled" in result.notes[-1]) == ("unknown", True)

    def entry(port, encoding: Encoding):
        numbers = {"qtype": "u8", "scale": encoding.scale, "zero_point": encoding.zero_point}
        return {"name": port.name, "shape": port.shape, "quantize": numbers}

    manifest, meta = plain.manifest, tmp_path / "nbg_meta.json"
    outputs = {
        f"attach_{port.name}/out0_{index}": entry(port, encoding)
        for index, (port, encoding) in enumerate(zip(manifest.outputs, encodings, strict=True))
    }
    inputs = {"x_9": entry(manifest.inputs[0], manifest.inputs[0].encoding)}
    meta.write_text(json.dumps({"Inputs": inputs, "Outputs": outputs}))
    assert compare_dumps(plain.path, files, meta).cause == "match"

    converted = shutil.copytree(plain.path, tmp_path / "out")
    (converted / "acuitylite").mkdir()
    entries = {f"@{lid}:out0": port["quantize"] for lid, port in outputs.items()}
    document = f"quantize_parameters: {json.dumps(entries)}\ncustomized_quantize_layers: {{}}\n"
    (converted / "acuitylite/model.quantize").write_text(document)
    assert compare_dumps(converted, files).cause == "match"


def test_another_fraction_length_is_not_blamed_on_the_input(folders, tmp_path):
    folder = folders("host-nhwc-int8")
    assert cause(folder, tmp_path, with_other_scales(folder, 2)[1], ".dat") == "unknown"
    assert cause(folder, tmp_path, folder.stored(folder.run(folder.input / 2)), ".dat") == "input-scale"


def test_scales_a_little_off_in_every_layer_are_drift_and_hide_no_mistake(plain, tmp_path):
    model = onnx.load(plain.path / "model.sim.onnx")
    inner = {n.input[1] for n in model.graph.node if n.op_type == "QuantizeLinear" and n.input[0] != "x"}
    for weight in model.graph.initializer:
        if weight.name in inner:
            scale = np.asarray(onnx.numpy_helper.to_array(weight) * np.float32(1.1))
            weight.CopyFrom(onnx.numpy_helper.from_array(scale, weight.name))
    onnx.save(model, tmp_path / "other.onnx")
    result = compare_dumps(plain.path, dump(tmp_path, plain.run(model=tmp_path / "other.onnx")))
    assert (result.cause, "drift" in result.summary) == ("match", True)
    swapped = plain.run(plain.input[:, ::-1], tmp_path / "other.onnx")
    assert cause(plain, tmp_path, swapped) == "channels-swapped"


def test_a_folder_as_the_vendors_programs_leave_it(plain, tmp_path):
    dump(tmp_path, plain.run())
    dump(tmp_path, plain.stored(plain.run()), ".dat")
    shutil.copy(plain.path / "board/input0.bin", tmp_path / "input_0.dat")
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        result = compare_dumps(plain.path, paths)
        assert (result.cause, len(result.outputs)) == ("match", 6)


def test_acuitys_own_names(plain, tmp_path):
    names = [
        f"iter_0_attach_Conv_{port.name}_out0_{k}_out0_1_4_12_20"
        for k, port in enumerate(plain.manifest.outputs)
    ]
    first, second, third = plain.run()
    names.append("iter_0_x_12_out0_1_3_24_40")
    assert cause(plain, tmp_path, [first, second, third, plain.input], ".tensor", names) == "match"
    assert cause(plain, tmp_path, [second, first, third], ".tensor", names) == "outputs-swapped"


def test_all_outputs_in_one_file(plain, tmp_path):
    assert cause(plain, tmp_path, [np.concatenate(plain.run(), axis=None)], ".bin", ["result"]) == "match"


def test_text_with_a_bom_crlf_and_commas(plain, tmp_path):
    files = dump(tmp_path, plain.run())
    files[0].write_bytes(b"\xef\xbb\xbf" + files[0].read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    files[1].write_text(str(plain.run()[1].tolist()))
    assert compare_dumps(plain.path, files).cause == "match"


def test_dumps_that_match_are_not_enough_if_one_is_missing(plain, tmp_path):
    with pytest.raises(Refused, match='none for "coarse"'):
        cause(plain, tmp_path, plain.run()[:2])
    assert cause(plain, tmp_path, plain.run(plain.input[:, ::-1])[:2]) == "channels-swapped"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", b"1.0\nSegmentation fault\n", "other than numbers"),
        ("a.txt", "1.0\n2.0\n".encode("utf-16"), "UTF-8"),
        ("a.npy", b"\x93NUMPY\x01\x00\xff", "not a .npy"),
        ("a.png", b"", "ends in one of"),
    ],
)
def test_unreadable_dumps_are_refused(plain, tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(Refused, match=message):
        compare_dumps(plain.path, [tmp_path / name])


@pytest.mark.parametrize("suffix", [".txt", ".npy", ".dat"])
def test_damaged_dumps_are_never_blamed_on_the_input(plain, tmp_path, suffix):
    generator = np.random.default_rng(0)
    files = dump(tmp_path, plain.stored(plain.run()) if suffix == ".dat" else plain.run(), suffix)
    whole = files[0].read_bytes()
    for _ in range(6):
        data = bytearray(whole[: generator.integers(1, len(whole))] if generator.random() < 0.5 else whole)
        for at in generator.integers(0, min(len(data), 200), 2):
            data[at] = generator.integers(256)
        files[0].write_bytes(data)
        try:
            found = compare_dumps(plain.path, files).cause
        except Refused:
            continue
        assert found in ("unknown", "truncated") or (found == "match" and len(data) == len(whole))


def test_a_changed_input_file_is_refused(plain, tmp_path):
    copy = shutil.copytree(plain.path, tmp_path / "out")
    (copy / "board/input0.bin").write_bytes(b"1")
    with pytest.raises(Refused, match="no longer the input"):
        compare_dumps(copy, dump(tmp_path, plain.run()))


def test_the_command(prep, plain, tmp_path):
    done = prep("board", "compare", plain.path, *dump(tmp_path, plain.run()), "--json")
    result = json.loads(done.out)
    assert (done.status, result["cause"], result["outputs"][0]["sizes_of_dim"]) == (
        0,
        "match",
        [20, 12, 4, 1],
    )
    done = prep("board", "compare", plain.path, *dump(tmp_path, plain.run(plain.input[:, ::-1])))
    assert done.status == 1
    assert "channels-swapped: The input had its channels as BGR" in done.out
    assert "Fix: Hand over RGB" in done.out
    assert prep("board", "compare", plain.path, tmp_path / "absent.txt").status == 2
    assert prep("board", "compare", tmp_path, *dump(tmp_path, plain.run())).status == 2
