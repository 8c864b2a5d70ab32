"""The scripts for the converters of Amlogic, Allwinner and ST, against stand-ins."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from pipeline.output.manifest import read_manifest
from pipeline.targets.boards import Target
from tests.acuity.folders import install_stand_ins, run_script, write_folder
from tests.boards.folders import run_for
from tests.host.stacks import run_python_here

ROUTES = {
    "adla": ("vim4", "adla_convert", "ADLA_TOOL_PATH"),
    "stedgeai": ("stm32mp25", "stedgeai", "STEDGEAI_PATH"),
}


@pytest.fixture
def converter(copy_of, tmp_path):
    """Gives a route's folder, and a function that runs its script with a fault."""

    def install(route):
        board, name, variable = ROUTES[route]
        (program := tmp_path / "the sdk/bin" / name).parent.mkdir(parents=True)
        program.write_text(f"#!{sys.executable} -S\n" + Path(__file__).with_name("stand_in.py").read_text())
        program.chmod(0o755)
        out = copy_of(board)
        return out, lambda fault="", at=program.parent: run_script(
            out, route, "", FAULT=fault, **{variable: str(at)}
        )

    return install


def operators_in(file):
    return {one["op_name"] for one in Interpreter(str(file))._get_ops_details()}


def test_a_vim4_gets_the_file_that_passes_the_check_in_litert(converter, folder_of):
    out, convert = converter("adla")
    checked = run_python_here(out / "board/python", [str(out / "model.tflite"), "--check"])
    assert checked.status == 0 and "check passed" in checked.out
    ran = convert()
    assert (ran.status, ran.err) == (0, "")
    assert (out / "adla/model.adla").read_bytes().endswith((out / "model.tflite").read_bytes())
    assert "never run with the real converter" in (out / "adla/convert.sh").read_text()
    # The camera's Resize becomes Convs only for the delegate.
    assert "RESIZE_BILINEAR" in operators_in(out / "model.tflite") - operators_in(
        folder_of("vim3") / "model.tflite"
    )
    assert "RESIZE_BILINEAR" in read_manifest(out).tflite.notes[0]


def test_st_gets_the_file_in_the_order_that_the_host_code_expects(converter):
    out, convert = converter("stedgeai")
    assert convert().status == 0
    assert (out / "stedgeai/model.nb").read_bytes().endswith((out / "stedgeai/model.tflite").read_bytes())
    (source,) = Interpreter(str(out / "stedgeai/model.tflite")).get_input_details()
    np.testing.assert_array_equal(source["shape"], read_manifest(out).inputs[0].shape)


def test_sts_route_works_without_the_tflite_route(tmp_path):
    out = run_for("stm32mp25", tmp_path, 'tune = false\nroutes = ["stedgeai"]')
    (route,) = read_manifest(out).routes.values()
    assert route.model == "stedgeai/model.tflite" and (out / route.model).is_file()


@pytest.mark.parametrize(
    ("route", "fault", "message"),
    [
        ("adla", "status", "adla_convert failed with status 1"),
        ("adla", "nothing", "did not write exactly one .adla"),
        ("adla", "two files", "did not write exactly one .adla"),
        ("adla", "other bytes", "is not an ADLA network"),
        ("stedgeai", "nothing", "reported success but did not write"),
        ("stedgeai", "another chip", "chip 0x00000088, not 0x15"),
    ],
)
def test_a_bad_result_is_not_handed_over_and_no_old_one_passes_for_it(route, fault, message, converter):
    out, convert = converter(route)
    assert convert().status == 0
    ran = convert(fault)
    assert ran.status == 1 and message in ran.err
    assert [file.suffix for file in (out / route).glob("model.[an]*")] == [".old"]


def test_an_adla_without_the_tuned_scales_is_doubted(converter):
    ran = converter("adla")[1]("other scales")
    assert ran.status == 0 and ran.err.count("lost the tuning") == 1


@pytest.mark.parametrize("route", ROUTES)
def test_a_missing_converter_is_named_by_its_variable(route, converter, tmp_path):
    convert = converter(route)[1]
    for ran in (convert(at=""), convert(at=tmp_path)):
        assert ran.status == 2 and ROUTES[route][2] in ran.err


@pytest.mark.parametrize(("board", "name"), [("c308x", "VIPNANOQI_PID0XA1"), ("c305x", "VIPNANOQI_PID0XBE")])
def test_amlogics_toolkit_gets_the_name_that_it_knows(board, name, tmp_path):
    write_folder(out := tmp_path / "out", Target(board))
    toolkit = install_stand_ins(tmp_path / "sdk")
    for dialect, step in (("pegasus", "export"), ("legacy", "ovxgenerator")):
        ran = run_script(out, dialect, toolkit)
        assert ran.status == 0 and ran.calls[step]["--optimize"] == name


@pytest.mark.parametrize(
    ("board", "known", "name"),
    [
        ("t527", [], "VIP9000NANOSI_PLUS_PID0X10000016"),
        ("a733", ["VIP9000NANODI_PLUS", "VIP9000NANODI"], "VIP9000NANODI_PLUS_PID0X1000003B"),
        ("a733", ["VIP9000NANODI"], "VIP9000NANODI_PID0X1000003B"),
    ],
)
def test_allwinners_pegasus_gets_its_own_dialect(board, known, name, tmp_path):
    write_folder(out := tmp_path / "it's out", Target(board))
    toolkit = install_stand_ins(tmp_path / "the sdk")
    (toolkit / "pegasus.py").chmod(0o644)
    (configs := tmp_path / "the ide/common/cfg").mkdir(parents=True)
    for start in known:
        (configs / f"{start}_PID0X1000003B.config").touch()
    assert "VIV_SDK" in run_script(out, "pegasus", toolkit).err
    ran = run_script(out, "pegasus", toolkit, cwd=tmp_path, VIV_SDK="the ide")
    assert ran.status == 0, ran.err
    assert ran.calls["export"]["--optimize"] == name
    assert ran.calls["export"].path("--viv-sdk") == tmp_path / "the ide"
    assert "--channel-mean-value" not in ran.calls["generate"].arguments
    assert (out / "pegasus/model.nb").read_bytes()[8:12][::-1].hex() == name[-8:].lower()
    ran = run_script(out, "pegasus", toolkit, VIV_SDK=str(tmp_path / "the ide"), CHIP="15")
    assert ran.status == 1 and not (out / "pegasus/model.nb").exists()
