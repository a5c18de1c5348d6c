"""The speaker and the files that a command writes to."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from edge_runtime.audio.devices import Speaker, find_device, list_devices
from edge_runtime.audio.speech_file import SpeechFile, check_speech_path
from edge_runtime.errors import OutputError, SettingsError
from edge_runtime.events import Committed, Event, Speech
from edge_runtime.playout.subtitles import SubtitleFile, check_subtitle_path


def _path_per_language(path: Path | None, langs: Sequence[str], check: Callable[[Path], None]) -> dict[str, Path]:
    """Several languages get a file each: `talk.srt` becomes `talk.de.srt` and `talk.fr.srt`."""
    if path is None:
        return {}
    check(path)
    if not path.parent.is_dir():
        raise OutputError(f"cannot write {path}: there is no folder {path.parent}")
    return {lang: path.with_suffix(f".{lang}{path.suffix}") if len(langs) > 1 else path for lang in langs}


class Outputs:
    """Checked when made, and opened only on entering, so that a failure in between overwrites nothing."""

    def __init__(
        self,
        *,
        spoken: Sequence[str],
        speech_path: Path | None,
        device_name: str | None,
        written: Sequence[str] = (),
        subtitle_path: Path | None = None,
    ) -> None:
        self._speech_paths = _path_per_language(speech_path, spoken, check_speech_path)
        self._subtitle_paths = _path_per_language(subtitle_path, written, check_subtitle_path)
        self._played_lang = spoken[0] if spoken and not speech_path else None
        self._device_name = device_name
        if self._played_lang:
            if len(spoken) > 1:
                raise SettingsError("one speaker cannot play several languages: add --out FILE or --no-speak")
            find_device(list_devices(), "output", device_name)
        self._speaker: Speaker | None = None
        self._speech: dict[str, Speaker | SpeechFile] = {}
        self._subtitles: dict[str, SubtitleFile] = {}
        self._stack = ExitStack()

    def protect(self, input_file: str | int) -> None:
        for path in (*self._speech_paths.values(), *self._subtitle_paths.values()):
            with suppress(OSError):  # one of the two does not exist
                if os.path.samestat(os.stat(input_file), path.stat()):  # noqa: PTH116 (it may be a descriptor)
                    raise SettingsError(f"{path} is the input, and writing to it would destroy it")

    @property
    def played_s(self) -> Callable[[], float] | None:
        return (lambda: self._speaker.played_s() if self._speaker else 0.0) if self._played_lang else None

    def __enter__(self) -> "Outputs":
        with ExitStack() as stack:
            if self._played_lang:
                self._speech[self._played_lang] = self._speaker = stack.enter_context(Speaker(self._device_name))
            for lang, path in self._speech_paths.items():
                self._speech[lang] = stack.enter_context(SpeechFile(path))
            for lang, path in self._subtitle_paths.items():
                self._subtitles[lang] = stack.enter_context(SubtitleFile(path))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def write(self, event: Event) -> None:
        if isinstance(event, Speech):
            self._speech[event.lang].write(event)
        elif isinstance(event, Committed) and event.lang in self._subtitles:
            self._subtitles[event.lang].write(event)
