"""Loaded models, which any number of interpreters can share."""

import os
import threading
from pathlib import Path
from typing import Any

from edge_runtime.errors import ModelError
from edge_runtime.profiles import Profile
from edge_runtime.sessions import Compute
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import Entry
from edge_runtime.store.install import Store
from edge_runtime.store.progress import OnProgress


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
        self._engines: dict[tuple[str, str, Compute], Any] = {}
        self._lock = threading.Lock()

    def load(self, entry: Entry, profile: Profile, *, named: bool = True) -> Any:
        precision = precision_for(entry, profile)
        compute = Compute(profile.threads_for(entry.role))
        key = (entry.slug, precision, compute)
        with self._lock:
            if key not in self._engines:
                artifact = self.store.ensure(entry, precision, ask_again=named)
                if artifact.manifest.role != entry.role:
                    raise ModelError(f"{entry.name} is a {artifact.manifest.role}, not a {entry.role}")
                self._engines[key] = open_engine(artifact, compute)
            return self._engines[key]


def precision_for(entry: Entry, profile: Profile) -> str:
    return {"recogniser": profile.precision, "voice": "fp32"}.get(entry.role, "int8")


def open_engine(artifact: Artifact, compute: Compute) -> Any:
    """Each library is imported only when a model needs it, which saves start-up time and memory."""
    match artifact.manifest.engine:
        case "whisper":
            from edge_runtime.recogniser.whisper import Whisper

            return Whisper(artifact.folder, compute)
        case "seq2seq":
            from edge_runtime.translator.seq2seq import Seq2Seq

            return Seq2Seq(artifact, compute)
        case "piper":
            from edge_runtime.voice.piper import PiperVoice

            return PiperVoice(artifact, compute)
    raise ModelError(f"{artifact.manifest.name} needs the {artifact.manifest.engine} engine, which this release lacks")
