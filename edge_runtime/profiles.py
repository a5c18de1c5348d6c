"""Device profiles: which models a class of device carries, and how they run on it."""

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from edge_runtime.accelerators import has_nvidia_gpu
from edge_runtime.data import read_toml, shipped, user_home
from edge_runtime.errors import SettingsError

STAGES = ("recogniser", "translator", "voice")
PRECISIONS = ("int4", "int8", "fp16", "fp32")
_KEYS = ("description", "recognisers", "memory_mb", "precisions", "providers", "threads")
_PROVIDERS = ("cpu", "cuda", "metal")
_DEVICE_TREE = Path("/proc/device-tree/compatible")
# The first match wins. The p3767 modules 0000 and 0001 are the Orin NX; the others are the Orin Nano.
_BOARDS = {
    "p3767-0000": "jetson-orin-nx",
    "p3767-0001": "jetson-orin-nx",
    "p3767": "jetson-orin-nano",
    "tegra234": "jetson-orin-nx",
    "bcm2712": "raspberry-pi-5",
}
_DESKTOP_CPUS = 6


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    description: str
    recognisers: Mapping[str, str]  # by source language, else "default"
    memory_mb: int  # a model that needs more is not picked unless named
    precisions: Mapping[str, str]  # these three are by stage; a precision is the one for the CPU
    providers: Mapping[str, str]
    threads: Mapping[str, int]
    is_batch: bool = False  # it depends on the job, so no file may set it

    def __post_init__(self) -> None:
        if "default" not in self.recognisers:
            raise ValueError("recognisers needs a default")
        if type(self.memory_mb) is not int:
            raise ValueError("memory_mb must be a whole number")
        for name, allowed in {"precisions": PRECISIONS, "providers": _PROVIDERS, "threads": range(1, 257)}.items():
            values = dict(getattr(self, name))
            if set(values) != set(STAGES) or not all(value in allowed for value in values.values()):
                choices = "a number from 1 to 256" if name == "threads" else " or ".join(map(str, allowed))
                raise ValueError(f"{name} needs {choices} for each of {', '.join(STAGES)}")

    def threads_for(self, stage: str) -> int:
        return min(self.threads[stage], usable_cpus())

    def on_cpu(self) -> "Profile":
        return replace(self, providers=dict.fromkeys(STAGES, "cpu"))

    def for_one_stage(self, *, is_batch: bool = True) -> "Profile":
        """A stage that runs alone may use the threads of all."""
        return replace(self, threads=dict.fromkeys(STAGES, sum(self.threads.values())), is_batch=is_batch)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def profile_paths() -> dict[str, Path]:
    """A user's profile takes the place of a shipped one of the same name."""
    folders = (shipped("device_profiles"), user_home() / "device_profiles")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def load_profile(name: str | None = None) -> Profile:
    """The profile with this name or at this path; by default, this device's."""
    name, paths = name or detect_profile(), profile_paths()
    if name not in paths and not name.endswith(".toml"):
        raise SettingsError(f"unknown profile {name!r}: use a TOML file or one of {', '.join(paths)}")
    path = paths.get(name, Path(name))
    table = read_toml(path)
    try:
        if unknown := set(table) - set(_KEYS):
            raise ValueError(f"{min(unknown)} is not one of {', '.join(_KEYS)}")
        return Profile(path.stem, **table)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{path} is not a valid profile: {error}") from error


def detect_profile() -> str:
    compatible = _DEVICE_TREE.read_bytes().decode(errors="replace") if _DEVICE_TREE.exists() else ""
    return choose_profile(compatible, (platform.system(), platform.machine()), has_nvidia_gpu(), usable_cpus())


def choose_profile(device_tree: str, system: tuple[str, str], has_gpu: bool, cpus: int) -> str:
    if board := next((profile for mark, profile in _BOARDS.items() if mark in device_tree), None):
        return board
    if system == ("Darwin", "arm64"):
        return "apple-silicon"
    if has_gpu:
        return "desktop-cuda"
    return "desktop-cpu" if cpus >= _DESKTOP_CPUS else "two-core"
