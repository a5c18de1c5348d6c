"""The catalogue in `models/`, and the entries that stand for models which the user names."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from edge_runtime.data import read_toml, shipped
from edge_runtime.errors import SettingsError
from edge_runtime.languages import spoken
from edge_runtime.store.artifact import MANIFEST, Artifact

ROLES = ("recogniser", "translator", "voice", "embedder")
ESPEAK = "espeak"
LLAMA_FAMILY = ("llama", "mistral", "qwen2", "qwen3")
_NOT_IN_SLUG = re.compile(r"[^\w-]")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PIPER_KEY = re.compile(r"([a-z]{2,3})_([A-Z]{2})-(\w+)-(x_low|low|medium|high)")


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    role: str
    repo: str = ""
    revision: str = "main"
    file: str = ""  # within the repository, for a model that is one file
    package: str = ""  # a Python package that holds `file`, in place of a repository
    path: str = ""  # on this machine, in place of a repository
    licence: str = "unknown"
    only_if_named: bool = False  # non-commercial, limited in territory, or of unknown merit
    memory_mb: int = 0
    run_on_real_weights: bool = False
    lang: str = ""  # a voice's, or the only one that a recogniser knows
    languages: Sequence[str] = ()  # of a translator that goes from any of them to any other
    pairs: Mapping[str, str] = field(default_factory=dict)  # a translator's "en>de", with the text put before the input

    translates: bool = True  # a recogniser was trained to, so `direct` can use it
    precision: str = ""  # the one that it is published in, whatever the profile says
    chat: Sequence[str] = ()  # a chat model's text before and after the question, in place of its own template
    stops: Sequence[str] = ()  # and the tokens that end its answer
    prompt: str = "chat"  # its templates in prompts.toml

    @property
    def is_built_in(self) -> bool:
        return not (self.repo or self.package or self.path)

    @property
    def is_llm(self) -> bool:
        return self.file.endswith(".gguf")

    @property
    def slug(self) -> str:
        """A folder name. A local model's changes with its files, so that a retrained one is converted again."""
        if not self.path:
            return self.name.replace("/", "--")
        path = Path(self.path)
        files = sorted(file for file in (path.iterdir() if path.is_dir() else [path]) if file.is_file())
        state = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return f"{_NOT_IN_SLUG.sub('_', path.stem)}-{hashlib.sha256(repr(state).encode()).hexdigest()[:8]}"


def engine_for(config: Mapping[str, object]) -> str | None:
    """Which engine runs a checkpoint with this config.json, if any does."""
    kind = config.get("model_type")
    if kind in ("t5", "marian", "m2m_100"):
        return "seq2seq"
    if kind in ("whisper", *LLAMA_FAMILY):
        return "whisper" if kind == "whisper" else "llm"
    return "exported" if config.get("is_encoder_decoder") else None


def pair_prefix(pairs: Mapping[str, str], source: str, target: str) -> str | None:
    """What selects this pair in a model that offers `pairs`, or None. Either script of Chinese serves the other."""
    keys = (f"{spoken(source)}>{target}", f"{spoken(source)}>{spoken(target)}")
    return next((pairs[key] for key in keys if key in pairs), None)


@cache
def catalogue() -> dict[str, Entry]:
    """Every entry by name. Within a role, the best comes first."""
    entries = {}
    for role in ROLES:
        table = read_toml(shipped("models") / f"{role}s.toml")
        shared = table.pop("defaults", {})
        for name, fields in table.items():
            entries[name] = Entry(name, role, **(shared | _piper_fields(name) | fields))
    return entries


def ranked(role: str) -> list[Entry]:
    """The candidates that may be picked without being named."""
    return [entry for entry in catalogue().values() if entry.role == role and not entry.only_if_named]


def find_entry(name: str, role: str | None = None) -> Entry:
    """The entry for a catalogue name, a path, any Piper voice's key, or a hub id."""
    entry = catalogue().get(name)
    if entry is None and (path := Path(name).expanduser()).exists() and name:
        details = Artifact.open(path, verify=False).manifest.details if (path / MANIFEST).exists() else {}
        limits = {key: details[key] for key in ("lang", "translates") if key in details}
        return Entry(name, role or "", path=str(path.resolve()), **limits)
    entry = entry or next((entry for entry in catalogue().values() if entry.repo == name and not entry.file), None)
    if entry is None and _PIPER_KEY.fullmatch(name):
        voice = ranked("voice")[0]
        entry = Entry(name, "voice", voice.repo, voice.revision, **_piper_fields(name))  # type: ignore[arg-type]
    if entry is None and _HUB_ID.fullmatch(name):
        entry = Entry(name, role or "", repo=name)
    if entry is None:
        raise SettingsError(
            f"unknown model {name!r}: give a name from `edge-interpret models list`, a hub id or a folder"
        )
    if role and entry.role != role:
        raise SettingsError(f"{name} is a {entry.role}, not a {role}")
    return entry


def _piper_fields(key: str) -> dict[str, str]:
    if not (match := _PIPER_KEY.fullmatch(key)):
        return {}
    lang, region, speaker, quality = match.groups()
    return {"lang": lang, "file": f"{lang}/{lang}_{region}/{speaker}/{quality}/{key}.onnx"}
