"""Loaded models, which any number of interpreters can share."""

import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edge_runtime.accelerators import gpu_problem
from edge_runtime.errors import ModelError
from edge_runtime.extras import require
from edge_runtime.profiles import STAGES, Profile
from edge_runtime.sessions import Compute
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import Entry
from edge_runtime.store.install import Store
from edge_runtime.store.progress import OnProgress

GPU_RECOGNISER_PRECISION = "fp16"  # onnxruntime's INT8 products run only on the CPU


@dataclass(frozen=True, slots=True)
class Loaded:
    engine: Any
    artifact: Artifact
    device: str
    gpu_problem: str = ""  # why it is on the CPU, if the profile wanted otherwise


class Models:
    """Fetches, converts and loads each model once.

    `home` takes the place of the user's data folder. With `download=False` the network is never used.
    `on_progress` is called, on the thread that loads, while a model is fetched or converted.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        download: bool = True,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.store = Store(Path(home) if home else None, download=download, on_progress=on_progress)
        self._loaded: dict[tuple[str, str, Compute], Loaded] = {}
        self._lock = threading.Lock()

    def load(self, entry: Entry, profile: Profile, *, named: bool = True) -> Loaded:
        key = (entry.slug, precision_for(entry, profile), _wanted(entry.role, profile))
        with self._lock:
            if key not in self._loaded:
                artifact = self.store.ensure(entry, key[1], ask_again=named)
                if artifact.manifest.role != entry.role:
                    raise ModelError(f"{entry.name} is a {artifact.manifest.role}, not a {entry.role}")
                self._loaded[key] = place(artifact, profile)
            return self._loaded[key]

    def is_installed(self, entry: Entry, profile: Profile) -> bool:
        return self.store.folder_for(entry, precision_for(entry, profile)).exists()


def precision_for(entry: Entry, profile: Profile) -> str:
    if entry.role == "recogniser" and profile.providers[entry.role] == "cuda" and not gpu_problem("whisper"):
        return GPU_RECOGNISER_PRECISION
    return entry.precision or profile.precisions.get(entry.role, "int8")


def _wanted(role: str, profile: Profile) -> Compute:
    return (
        Compute(profile.threads_for(role), profile.providers[role], profile.is_batch) if role in STAGES else Compute(1)
    )


def place(artifact: Artifact, profile: Profile) -> Loaded:
    """Load it on the device that the profile names, or on the CPU if that cannot be used."""
    engine, wanted = artifact.manifest.engine, _wanted(artifact.manifest.role, profile)
    if engine == "llm":
        require("llm")
    stays_on_cpu = wanted.device == "cpu" or (wanted.device == "metal" and engine != "llm")
    problem = "" if stays_on_cpu else gpu_problem(engine)
    compute = replace(wanted, device="cpu") if stays_on_cpu or problem else wanted
    return Loaded(open_engine(artifact, compute), artifact, compute.device, problem)


def open_engine(artifact: Artifact, compute: Compute) -> Any:
    """Each library is imported only when a model needs it, which saves start-up time and memory."""
    match artifact.manifest.engine:
        case "whisper":
            from edge_runtime.recogniser.whisper import Whisper

            return Whisper(artifact.folder, compute)
        case "seq2seq":
            from edge_runtime.translator.seq2seq import Seq2Seq

            return Seq2Seq(artifact, compute)
        case "llm":
            from edge_runtime.translator.llm import Llm

            return Llm(artifact, compute)
        case "exported":
            from edge_runtime.translator.exported import Exported

            return Exported(artifact, compute)
        case "embedder":
            from edge_runtime.speakers.embedder import Embedder

            return Embedder(artifact.folder, compute)
        case "piper":
            from edge_runtime.voice.piper import PiperVoice

            return PiperVoice(artifact, compute)
    raise ModelError(f"{artifact.manifest.name} needs the {artifact.manifest.engine} engine, which this release lacks")
