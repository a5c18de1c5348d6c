"""The key of a resume note: a digest of all that the noted text depends on."""

import hashlib
import json
from collections.abc import Collection
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import permutations
from pathlib import Path

from edge_runtime.data import user_home
from edge_runtime.interpreter import Interpreter
from edge_runtime.languages import ENGLISH
from edge_runtime.memory.phrasebook import pair_name, source_key
from edge_runtime.memory.rows import Document
from edge_runtime.memory.store import FILE_NAME, Kind, PhraseStore
from edge_runtime.settings import Settings

# Version 1 took the `repr` of these two classes, as they were then.
_CLOUD_FIELDS_1 = ("model", "share", "deadline_s", "audio", "asr_model", "voice")
_SETTINGS_FIELDS_1 = (
    *("source", "targets", "asr", "mt", "voices", "latency", "profile", "speak", "source_text", "glossaries"),
    *("phrasebooks", "encoding", "remember", "cloud", "speakers", "strict"),
)


@dataclass(frozen=True, slots=True)
class Job:
    """One run from a file. `kinds` are the languages of the translations to note, and "transcript" for the source."""

    interpreter: Interpreter
    input_path: Path
    raw_rate: int | None
    transcript_path: Path | None
    kinds: Collection[str]

    def keys(self) -> dict[int, str]:
        """The key in each version of the note's format. This loads the models."""
        return {1: _digest(self._version_1()), 2: _digest(self._version_2())}

    def _version_2(self) -> str:
        settings = self.interpreter.settings
        facts = {
            "input": self._input_state(),
            "raw_rate": self.raw_rate,
            "source": settings.source,
            "targets": settings.targets,
            "kinds": sorted(self.kinds),
            "transcript": str(self.transcript_path.resolve()) if self.transcript_path else None,
            "weights": self.interpreter.load().plans()[0].fingerprints,
            "glossaries": self.interpreter.aids.glossary.get()[1],
            "encoding": settings.encoding,
            "phrasebooks": _user_phrases(self.interpreter.aids.phrases.books["named"], settings),
            "imported_phrases": _imported_phrases(settings),
            "cloud": asdict(settings.cloud) | {"url": settings.cloud.address} if settings.cloud else None,
        }
        return json.dumps(facts, sort_keys=True)

    def _version_1(self) -> str:
        """It has the names of models and phrasebooks, and not their contents."""
        settings = self.interpreter.settings
        values = {name: repr(getattr(settings, name)) for name in _SETTINGS_FIELDS_1}
        if settings.cloud:
            values["cloud"] = _call("Cloud", {name: repr(getattr(settings.cloud, name)) for name in _CLOUD_FIELDS_1})
        glossaries = " ".join(hashlib.sha256(Document.read(path).data).hexdigest() for path in settings.glossaries)
        options = f"({_call('Settings', values)}, {self.raw_rate!r}, {glossaries!r})"
        return f"({', '.join(map(repr, self._input_state()))}, {options}, {sorted(self.kinds)!r})"

    def _input_state(self) -> tuple[str, int, int]:
        status = self.input_path.stat()
        return str(self.input_path.resolve()), status.st_size, status.st_mtime_ns


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _call(name: str, arguments: dict[str, str]) -> str:
    return f"{name}({', '.join(f'{key}={value}' for key, value in arguments.items())})"


def _imported_phrases(settings: Settings) -> list[tuple[str, str, str]]:
    """Those from `cache import`, which every run uses."""
    path = user_home() / FILE_NAME
    if not path.exists():
        return []
    with closing(PhraseStore(path)) as store:
        return _user_phrases(store, settings)


def _user_phrases(store: PhraseStore | None, settings: Settings) -> list[tuple[str, str, str]]:
    """The pair, source and target of each phrase that the user gave. Learned ones come from the run itself."""
    if store is None:
        return []
    filled_pairs = {pair for pair, kind, _ in store.counts() if kind == Kind.USER}
    phrases = []
    for source, target in permutations({*settings.languages, ENGLISH}, 2):
        pair = pair_name(source, target)
        if pair in filled_pairs:
            for said, meant in store.phrases(pair):
                if store.get(pair, "", source_key(said, source)) is not None:
                    phrases.append((pair, said, meant))
    return sorted(phrases)
