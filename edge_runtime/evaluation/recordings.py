"""A folder of recordings, each with what was said and perhaps its translations."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_runtime.audio.sources import AudioFile
from edge_runtime.errors import InputError, SettingsError
from edge_runtime.events import Samples
from edge_runtime.languages import language_code
from edge_runtime.memory.rows import Document
from edge_runtime.memory.tables import decode

_SOUND = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".mp4", ".mkv", ".webm")
_TIME = r"(?:(\d+):)?(\d\d):(\d\d)[.,](\d{3})"
_CUE = re.compile(rf"{_TIME} *--> *{_TIME}.*((?:\n *\S.*)+)")


@dataclass(frozen=True, slots=True)
class Segment:
    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True, slots=True)
class Recording:
    path: Path
    lang: str
    segments: Mapping[str, Sequence[Segment]]  # by language
    word_ends_s: Sequence[tuple[str, float]] = ()

    def samples(self) -> Samples:
        return np.concatenate(list(AudioFile(self.path).samples()))


def find_recordings(folder: Path, lang: str | None, encoding: str | None = None) -> list[Recording]:
    """Those with references; with `lang`, those in that language."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    files = {path.name.lower(): path for path in sorted(folder.iterdir())}
    recordings = []
    for path in (path for path in files.values() if path.suffix.lower() in _SOUND):
        pattern = re.compile(rf"{re.escape(path.stem.lower())}\.([a-z_-]+)\.(?:srt|vtt)")
        subtitles = {match[1]: own for name, own in files.items() if (match := pattern.fullmatch(name))}
        if described := files.get(f"{path.stem.lower()}.json"):
            recordings.append(_from_json(path, described, encoding))
        elif subtitles:
            segments = {language_code(code): _cues(own, encoding) for code, own in subtitles.items()}
            if not lang and len(segments) > 1:
                raise SettingsError(f"{path.name} has subtitles in several languages: name the one spoken with --from")
            recordings.append(Recording(path, lang or next(iter(segments)), segments))
    if not (recordings := [own for own in recordings if lang in (None, own.lang)]):
        raise InputError(
            f"{folder} has no recording{f' in {lang}' * bool(lang)} with a NAME.json or NAME.LANG.srt beside it"
        )
    return recordings


def _text(path: Path, encoding: str | None) -> str:
    return "\n".join(decode(Document.read(path).data, str(path), encoding).splitlines())


def _cues(path: Path, encoding: str | None) -> list[Segment]:
    def seconds(parts: Sequence[str]) -> float:
        return float(np.dot([int(part or 0) for part in parts], (3600, 60, 1, 0.001)))

    cues = [
        Segment(seconds(cue[:4]), seconds(cue[4:8]), " ".join(re.sub(r"<[^<>]*>", "", cue[8]).split()))
        for cue in _CUE.findall(_text(path, encoding))
    ]
    if not cues:
        raise InputError(f"{path} has no subtitles that can be read")
    return cues


def _from_json(sound: Path, path: Path, encoding: str | None) -> Recording:
    try:
        fields = json.loads(_text(path, encoding))
        lang = language_code(fields["lang"])
        segments: dict[str, list[Segment]] = {}
        for segment in fields["segments"]:
            for code, text in {lang: segment["text"], **segment.get("translations", {})}.items():
                own = Segment(float(segment["start"]), float(segment["end"]), " ".join(text.split()))
                segments.setdefault(language_code(code), []).append(own)
        words = [(str(word["word"]), float(word["end"])) for word in fields.get("words") or ()]
        return Recording(sound, lang, {lang: segments[lang]} | segments, words)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} needs `lang`, and `segments` with `start`, `end` and `text`: {error!r}") from error
