"""What a plan may change in a config, and the config that each choice gives."""

from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config.read import config_in
from pipeline.config.rewrite import Changes, moved, with_changes
from pipeline.config.schema import Config
from pipeline.config.template import path_from
from pipeline.portable.fit import Size
from pipeline.tasks.task import Setting


@dataclass(frozen=True)
class Trade:
    size: Size | None = None  # of the network; None leaves it as the config has it
    silu_to_relu: float = 0
    cuts_fast: bool = False  # It sets `outputs.cut = "fast"`.
    fits_on_host: bool = False  # It takes the camera's Resize out of the graph.
    int16_layers: tuple[str, ...] = ()  # to be put in int16, where the config names none

    @property
    def changes(self) -> Changes:
        changes: dict[str, Setting | None] = {"target.silu_to_relu": self.silu_to_relu or None}
        if self.size:
            changes |= {"input.height": self.size.height, "input.width": self.size.width}
        if self.cuts_fast:
            changes["outputs.cut"] = "fast"
        if self.fits_on_host:
            changes |= {"camera.height": None, "camera.width": None}
        if self.int16_layers:
            changes["target.int16_layers"] = list(self.int16_layers)
        return changes

    def at(self, size: Size) -> "Trade":
        return replace(self, size=size)


@dataclass(frozen=True)
class Given:
    """The user's config. `model` and `images` come from the command line, and take the place of its own."""

    path: Path
    text: str
    model: Path | None = None
    images: Path | None = None

    def config(self, changes: Changes | None = None) -> Config:
        text = with_changes(self.text, changes) if changes else self.text
        return config_in(text, self.path, model=self.model, images=self.images)

    def text_for(self, place: Path, changes: Changes, heading: list[str]) -> str:
        """Returns the changed config as it must read at another place."""
        files = (("model.path", self.model), ("calibration.images", self.images))
        named = {key: path_from(place, file) for key, file in files if file}
        return with_changes(moved(self.text, self.config(), self.path, place), {**changes, **named}, heading)
