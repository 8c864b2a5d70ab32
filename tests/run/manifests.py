"""Made-up manifests."""

from dataclasses import replace

from pipeline.stored.older import with_routes


def with_all_routes(manifest):
    scripts = {f"{name}/convert.sh": "" for name in ("pegasus", "legacy", "ksnn")}
    routes = with_routes(replace(manifest, files=scripts)).routes
    order = [name for name in ("pegasus", "legacy", "tflite", "ksnn") if name in routes]
    return replace(manifest, routes={name: routes[name] for name in order})
