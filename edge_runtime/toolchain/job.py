"""What the toolchain is asked to make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge_runtime.data import read_toml, shipped
from edge_runtime.errors import ModelError
from edge_runtime.languages import ENGLISH
from edge_runtime.store.catalogue import Entry

Tell = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Job:
    entry: Entry
    revision: str
    precision: str
    source: str
    scratch: str
    recipe: str | None = None
    audio: str | None = None  # the user's recordings, to calibrate or train on
    lang: str = ENGLISH  # of the audio
    independent_reference: bool = False  # worth the time of an export by optimum, if that is installed
    distillation: dict[str, Any] = field(default_factory=dict)


def find_recipe(path: str | None, family: str, variant: str) -> dict[str, Any]:
    """The user's recipe, or else ours."""
    offered = {ours.stem.partition("-")[2]: ours for ours in sorted(shipped("quantize").glob(f"{family}-*.toml"))}
    if not path and variant not in offered:
        raise ModelError(f"there is no {family} recipe for {variant}, only for {', '.join(offered)}")
    return read_toml(Path(path) if path else offered[variant])
