import io
import json
import random
import struct

import pytest

from pipeline import limits
from pipeline.board.readers import read, read_stream
from pipeline.errors import Refused

# file: chip, then the first input's and the first output's shape, type, scale and zero point
SAMPLES = {
    "khadas/forum_board.log": (None, ((1, 3, 448, 800),), ((1, 10, 112, 200),)),
    "khadas/emotion_88.nb": (
        0x88,
        ((1, 64, 64, 1), "uint8", 0.0078125, 128),
        ((1, 1, 1, 7), "float16", None),
    ),
    "khadas/emotion_99.nb": (0x99, ((1, 64, 64, 1), "uint8"), ((1, 1, 1, 7), "float16")),
    "khadas/face_detect_rfb_88.nb": (0x88, ((1, 3, 320, 320),), ((1, 5875, 4), "uint8", 0.05079, 117)),
    "khadas/nbg_meta_5.16.json": (None, ((1, 299, 299, 3), "uint8", 0.0078125, 128), ((1, 1001), "float32")),
    "khadas/nbg_meta_6.0.json": (None, ((1, 299, 299, 3), "uint8", 0.0078125, 128), ((1, 1001), "float16")),
    "khadas/mobilenet_tf.json": (None, ((1, 224, 224, 3),), ((1, 1001),)),
    "khadas/mobilenet_tf.quantize": (None, None, None),
    "khadas/mobilenet_tf_inputmeta.yml": (None, ((1, 224, 224, 3),), None),
    "khadas/ultraface.json": (None, ((1, 3, 240, 320),), ((1, 4420, 2),)),
    "acuitylite/centernet_like.json": (None, ((1, 3, 448, 800),), ((1, 10, 112, 200),)),
    "acuitylite/nbg_meta_dfp_int8.json": (
        None,
        ((1, 3, 48, 80), "int8", 1 / 32, 0),
        ((1, 10, 24, 40), "int8", 1 / 16),
    ),
    "acuitylite/nonsq.json": (None, ((1, 3, 48, 80),), ((1, 10, 24, 40),)),
    "acuitylite/nonsq.quantize": (None, None, (None, "uint8", 0.034977, 116)),
    "acuitylite/nonsq_inputmeta.yml": (None, ((1, 3, 48, 80),), None),
    "acuitylite-6.6/compiled_by_6.33.nb": (
        0x88,
        ((1, 3, 24, 40), "uint8", 1, 0),
        ((1, 4, 32, 40), "uint8", 0.020078, 112),
    ),
    "acuitylite-6.6/m.json": (None, ((1, 3, 24, 40),), ((1, 4, 32, 40),)),
    "acuitylite-6.6/m.quantize": (None, None, (None, "uint8", 0.020078, 112)),
    "acuitylite-6.6/m_inputmeta.yml": (None, ((1, 3, 24, 40),), None),
}
# Three files of one network.
NONSQ = ((1, 3, 48, 80), "uint8", 0.029457, 130), ((1, 10, 24, 40), "uint8", 0.034977, 116)
SAMPLES["acuitylite/nbg_meta.json"] = SAMPLES["acuitylite/simulator.log"] = (None, *NONSQ)
SAMPLES["acuitylite/network_binary.nb"] = (0x88, *NONSQ)


@pytest.fixture
def samples(shared):
    return shared / "vendor/samples"


def parse(data, suffix=""):
    return read_stream(io.BytesIO(data.encode() if isinstance(data, str) else data), "file", suffix)


def said(text):
    return [(tensor.direction, tensor.index, tensor.sizes_of_dim) for tensor in parse(text).tensors]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_vendors_files(samples, name):
    listing, (chip, *sides) = read(samples / name), SAMPLES[name]
    assert listing.tensors
    assert listing.chip == chip
    for tensors, wanted in zip((listing.inputs, listing.outputs), sides, strict=True):
        assert bool(tensors) == bool(wanted)
        if wanted:
            first = tensors[0]
            assert first.shape == wanted[0]
            assert (first.dtype, first.scale, first.zero_point)[: len(wanted) - 1] == pytest.approx(
                wanted[1:], abs=1e-6
            )


@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.endswith(".nb")])
def test_a_bom_crlf_and_the_lack_of_a_suffix_change_nothing(samples, name):
    data = (samples / name).read_bytes()
    assert parse(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) == read(samples / name)


def test_hybrid_layers_keep_their_own_type(samples):
    by_name = {tensor.name: tensor for tensor in read(samples / "khadas/mobilenet_tf.quantize").tensors}
    assert by_name["attach_input/out0_1"].zero_point == 129
    assert by_name["MobilenetV1/Predictions/Reshape_4"].encoding.fl == 10


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cut_off_file_is_refused_or_gives_nothing_false(samples, name):
    path, generator = samples / name, random.Random(name)
    data, whole = path.read_bytes(), read(path)
    for _ in range(4 if name.endswith("tf.quantize") else 25):
        try:
            listing = parse(data[: generator.randrange(len(data))], path.suffix)
        except Refused:
            continue
        if whole.kind == "log":
            assert {tensor.shape for tensor in listing.tensors if not tensor.unfinished} <= {
                t.shape for t in whole.tensors
            }
        else:
            assert listing == whole


@pytest.mark.parametrize("name", [name for name in SAMPLES if "tf.quantize" not in name])
def test_a_damaged_file_is_refused_or_read(samples, name):
    path, generator = samples / name, random.Random(name)
    whole = read(path)
    for _ in range(25):
        data = bytearray(path.read_bytes())
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(min(len(data), 1300) if whole.kind == "nb" else len(data))
            data[at] = generator.choice([generator.randrange(256), *b'09-[]{}:,"\n'])
        try:
            listing = parse(bytes(data), path.suffix)
        except Refused:
            continue
        assert listing.kind == whole.kind
        if whole.version == "0x00020005":  # it has a checksum
            assert listing == whole


def test_any_value_of_a_json_may_be_of_the_wrong_type(samples):
    document = json.loads((samples / "acuitylite/centernet_like.json").read_text())
    for layer in document["Layers"].values():
        for holder in (layer, layer["parameters"]):
            for key, value in holder.items():
                for wrong in (None, "x", [], [[1]], -1.5, 10**400):
                    holder[key] = wrong
                    try:
                        shape = parse(json.dumps(document)).outputs[0].shape
                    except Refused:
                        continue
                    assert shape is None or all(type(length) is int and length > 0 for length in shape)
                holder[key] = value


@pytest.mark.parametrize(
    ("data", "suffix", "message"),
    [
        (b"VPMN" + struct.pack("<II", 0x30001, 0x88) + bytes(2000), "", "version 0x00030001 is unknown"),
        (b"version https://git-lfs.github.com/spec/v1\n", ".nb", "VPMN"),
        ('{"MetaData": {"AcuityVersion": "7.0"}, "Layers": {}}', "", 'AcuityVersion "7.0" is unknown'),
        (
            "version: 3\nquantize_parameters: {a: 1}\ncustomized_quantize_layers: {}",
            "",
            'version "3" is unknown',
        ),
        ('{"format": 1}', "", "neither"),
        ("[" * 100_000, ".json", "not JSON"),
        (b"", "", "no line lists a tensor"),
        ("the input[0] sizes_of_dim:7,5,3,1\n".encode("utf-16-be")[:1], "", "UTF-8"),
        ("the input[0] sizes_of_dim:7,5,", "", "middle of line 1"),
        ("input[0] sizes_of_dim:7,5,3,1\ninput[0] sizes_of_dim:8,5,3,1\n", "", "lines 1 and 2"),
        ("input[0] sizes_of_dim[0]=7\ninput[0] sizes_of_dim[1]=5\n", "", "print all four"),
    ],
    ids=range(11),
)
def test_refusals(data, suffix, message):
    with pytest.raises(Refused, match=message):
        parse(data, suffix)


def test_the_size_limit_holds_for_files_and_pipes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 100)
    (tmp_path / "big.log").write_bytes(bytes(101))
    with pytest.raises(Refused, match="101 bytes is over the limit of 100"):
        read(tmp_path / "big.log")
    with pytest.raises(Refused, match="over the limit"):
        parse(bytes(101))


@pytest.mark.parametrize(
    "line",
    [
        "the {side}[0] sizes_of_dim:{w},{h},{c},1",
        "[   12.345678] \x1b[1;32mI/nn\x1b[0m: {side}[0] sizes_of_dim: \x1b[33m{w}\x1b[0m, {h}, {c}, 1\r",
        "{SIDE} 0: SIZES_OF_DIM = [{w} {h} {c} 1] (4 dims)",
        "{side}_0 sizes_of_dim {w}x{h}x{c}x1, scale 0.5",
        "{side} tensor #0 sizes of dim is {{{w}, {h}, {c}, 1}}",
        "{side}[0] sizes_of_dim[4]: {w},{h},{c},1",
        "{side}[0]:\n  name: uid_5_out_1\n  dim_count: 4\n  sizes_of_dim: {w},{h},{c},1",
        "{side}[0] name=uid_5_out_1 sizes_of_dim={w},{h},{c},1",
        "{short}ptr->info[0].sizes_of_dim[0] = {w}\n{short}ptr->info[0].sizes_of_dim[1] = {h}\n"
        "{short}ptr->info[0].sizes_of_dim[2] = {c}\n{short}ptr->info[0].sizes_of_dim[3] = 1",
        "{side}[0], shape=[{w},{h},{c},1], zp=0, scale=1.000000, type=2",
        "{side}_0 info: n: 1 c: {c} h: {h} w: {w} zp: 0 scale: 1 fl: 0 format: 2",
    ],
)
def test_print_lines_amid_noise(line):
    noise = (
        b"U-Boot 2015.01 \xff\xfe\x00\n[    2.1] input: gpio_keypad as /devices/platform/input/input0\r\n"
        b"[    3.0] fb0: output 1920x1080, size 8294400\ninput image size: 1280x720\nout of memory 2\n"
    )
    lines = [
        line.format(side=side, SIDE=side.upper(), short=side[:-3], w=w, h=h, c=c)
        for side, w, h, c in (("input", 80, 48, 3), ("output", 40, 24, 10))
    ]
    listing = noise + "\n".join(lines).encode() + b"\n"
    assert said(listing * 2 + noise) == [("input", 0, (80, 48, 3, 1)), ("output", 0, (40, 24, 10, 1))]


def test_lines_under_headings_and_with_no_heading():
    text = (
        "Input tensors:\nsizes_of_dim: 7,5,3,1\nOutput tensors:\nsizes_of_dim: 4,2,1\nsizes_of_dim: 4,2,1\n"
    )
    assert said(text) == [("input", None, (7, 5, 3, 1)), *[("output", None, (4, 2, 1))] * 2]
    assert said("sizes_of_dim:7,5,3,1\n") == [(None, None, (7, 5, 3, 1))]


def test_counts_ranks_encodings_and_the_boards_serial():
    listing = parse(
        "Serial\t\t: 2b0a0100012345670123456701234567\n"
        "the output tensor number is 3\n"
        "the output[1] data_format:3\nthe output[1] quantization_format:1\nthe output[1] dim_count:3\n"
        "the output[1] sizes_of_dim:85,8400,1,77\nthe output[1] TF_scale:0.5 fixed_point_pos:4\n"
    )
    assert (listing.chip, listing.counts, listing.outputs[0].shape) == (0x99, {"output": 3}, (1, 8400, 85))
    assert listing.outputs[0].encoding.fl == 4


def test_ovxlibs_listing_of_a_packed_network():
    line = "D [print_tensor:146]{}id[{:4}] vtl[0] const[0] shape[ {:17}] fmt[i8 ] qnt[DFP fl=  5]\n"
    tensors = [("in(0) : ", 2, "80, 48, 3, 1"), ("out(0): ", 1, "10, 1"), ("out(1): ", 0, "4, 6, 1")]
    tagged = "D [setup_node:441]Setup node id[0] uid[0] op[NBG]\n" + "".join(line.format(*t) for t in tensors)
    assert said(tagged) == [("input", 0, (80, 48, 3, 1)), ("output", 0, (4, 6, 1)), ("output", 1, (10, 1))]
    graph = "".join(line.format("", *tensor[1:]) for tensor in tensors)
    graph += "I [vsi_nn_PrintNode:159](             NBG)node[0] [in: 2 ], [out: 1, 0 ] [55d0c0a0]\n"
    assert [tensor.direction for tensor in parse(graph).tensors] == ["input", "output", "output"]
    assert parse(graph).inputs[0].scale == 1 / 32
