"""The routes whose converters start from a quantized `.tflite`: Amlogic's `adla_convert` and ST's `stedgeai`."""

import shlex
import struct
from collections.abc import Callable
from dataclasses import replace

from pipeline.output import paths
from pipeline.output.manifest import Manifest, RouteRecord
from pipeline.routes.route import Job, Route
from pipeline.routes.script import SCRIPT, Flags, Toolkit, render_script, write_script_folder
from pipeline.routes.tflite import deliver

_ADLA = Toolkit("adla_convert", "ADLA_TOOL_PATH", "vim4_npu_sdk/adla-toolkit-binary/bin", "model.adla")
_STEDGEAI = Toolkit("ST Edge AI Core", "STEDGEAI_PATH", "STEdgeAI/Utilities/linux")
_A311D2 = "PRODUCT_PID0XA003"


def _adla(job: Job, manifest: Manifest) -> Manifest:
    from pipeline.routes.tflite.litert import LiteRT  # It may not be installed where there is no file.

    converting: Flags = {
        "--model-type": "quantized_tflite",
        "--model": f"../{paths.TFLITE}",
        "--outdir": "converted",
        "--target-platform": _A311D2,
    }
    litert = LiteRT((job.folder / paths.TFLITE).read_bytes(), (*manifest.inputs, *manifest.outputs))
    scales = [shlex.quote(struct.pack("<f", scale).hex(" ")) for scale in dict.fromkeys(litert.scales)]
    return _written(job, manifest, "adla", _ADLA, paths.TFLITE, converting=converting, scales=scales)


def _stedgeai(job: Job, manifest: Manifest) -> Manifest:
    """It converts the file that has the ONNX model's order of axes, which the host code expects of a .nb."""
    assert manifest.target and manifest.target.chip.npu
    converting: Flags = {
        "-m": paths.TFLITE,
        "--target": manifest.target.chip.npu.toolkit_name,
        "--workspace": "workspace",
        "--output": "converted",
    }
    return _written(job, manifest, "stedgeai", _STEDGEAI, paths.STEDGEAI_TFLITE, converting=converting)


def _written(
    job: Job, manifest: Manifest, name: str, toolkit: Toolkit, model: str, **values: object
) -> Manifest:
    assert manifest.target
    script = render_script(name, toolkit, manifest.target.facts, model, **values)
    write_script_folder(job.folder / name, {SCRIPT: script})
    record = RouteRecord(model, None, manifest.routes["tflite"].score)
    return replace(manifest, routes=manifest.routes | {name: record})


def _route(name: str, toolkit: Toolkit, with_script: Callable[[Job, Manifest], Manifest]) -> Route:
    def write(job: Job, manifest: Manifest) -> Manifest:
        if "tflite" not in job.routes:  # Otherwise that route has written the file, or said why it could not.
            manifest = deliver.with_tflite(job, manifest)
        return with_script(job, manifest) if manifest.tflite else manifest

    return Route(
        write,
        "Convert it with {vendor}'s toolkit; the script has never run with the real one",
        lambda out: [f"{toolkit.variable}=/path/to/{toolkit.folder} bash", out / name / SCRIPT],
        deliver.ROUTE.obstacle,
    )


ADLA = _route("adla", _ADLA, _adla)
STEDGEAI = _route("stedgeai", _STEDGEAI, _stedgeai)
