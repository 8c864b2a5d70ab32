"""Lists the routes, chooses among them, and writes the chosen ones."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.errors import Refused
from pipeline.output.manifest import Manifest
from pipeline.portable.preprocessing import Preprocessing
from pipeline.routes import from_tflite
from pipeline.routes.acuity import scripts
from pipeline.routes.route import Job, Route
from pipeline.routes.tflite import deliver
from pipeline.targets.boards import BOARDS, Target

# They are written in this order, since other converters can start from model.tflite.
ROUTES: dict[str, Route] = {
    "tflite": deliver.ROUTE,
    "pegasus": scripts.PEGASUS,
    "legacy": scripts.LEGACY,
    "ksnn": scripts.KSNN,
    "stedgeai": from_tflite.STEDGEAI,
    "adla": from_tflite.ADLA,
}


def choose_routes(
    target: Target, asked: Sequence[str] | None, preprocessing: Preprocessing, *, is_hybrid: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Returns the routes to write, in the board's order, and the obstacle of each that cannot work."""
    names = [name for name in BOARDS[target.board].routes if asked is None or name in asked]
    obstacles = {
        name: why for name in names if (why := ROUTES[name].obstacle(preprocessing, target.quantization))
    }
    if is_hybrid:
        why = "it cannot carry target.int16_layers"
        obstacles |= {name: why for name in names if not ROUTES[name].takes_int16_layers}
    for name, why in obstacles.items() if asked else ():
        raise Refused(f"{name} cannot work, since {why}; take it out of the list", key="target.routes")
    return [name for name in names if name not in obstacles], obstacles


def write_routes(job: Job, manifest: Manifest) -> Manifest:
    for name, route in ROUTES.items():
        manifest = route.write(job, manifest) if name in job.routes else manifest
    return replace(
        manifest, routes={name: manifest.routes[name] for name in job.routes if name in manifest.routes}
    )
