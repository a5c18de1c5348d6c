"""The loudspeakers and the files that a command writes to."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from edge_runtime.audio.devices import locate
from edge_runtime.audio.speaker import Speaker, split_channel
from edge_runtime.audio.speech_file import SpeechFile, check_speech_path
from edge_runtime.cli.terminal import tell
from edge_runtime.errors import SettingsError
from edge_runtime.events import Committed, Event, Notice, Speech
from edge_runtime.languages import language_code
from edge_runtime.playout.output_file import OutputFile, check_writable
from edge_runtime.playout.subtitles import SubtitleFile, check_subtitle_path
from edge_runtime.playout.trace import TraceFile
from edge_runtime.playout.transcript import TranscriptFile

_MAX_REPLAYED_PIECES = 200
File = TypeVar("File", bound=OutputFile)


def _path_per_language(path: Path | None, langs: Sequence[str], check: Callable[[Path], None]) -> dict[str, Path]:
    """Several languages get a file each: `talk.srt` becomes `talk.de.srt` and `talk.fr.srt`."""
    if path is None:
        return {}
    check(path)
    return {lang: path.with_suffix(f".{lang}{path.suffix}") if len(langs) > 1 else path for lang in langs}


def _device_per_language(names: str | None, langs: Sequence[str], *, take_turns: bool) -> dict[str, str | None]:
    """`names` is one device, or such as `de=Headset,en=@left`. A language that is left out is not played."""
    if names and "=" in names.partition(",")[0] and names.partition("=")[0].replace("-", "").isalpha():
        parts = [part.partition("=") for part in names.split(",")]
        devices: dict[str, str | None] = {language_code(lang): name or None for lang, _, name in parts}
        if unknown := set(devices) - set(langs):
            raise SettingsError(f"--output-device names {', '.join(unknown)}, which is not spoken")
        return devices
    if len(langs) > 1 and not take_turns:
        raise SettingsError(
            "one speaker cannot play several languages: add --out FILE, --no-speak or --output-device LANG=NAME,…"
        )
    return dict.fromkeys(langs, names)


class Outputs:
    """Where a command's events go. All are checked here, before any work, and a file is opened at its first write.

    `take_turns` means that only one of the languages is spoken at a time. With no `written` languages, subtitles are
    of whatever is heard. `source` is the language spoken, if only one can be.
    """

    def __init__(
        self,
        *,
        spoken: Sequence[str],
        speech_path: Path | None,
        device_name: str | None,
        written: Sequence[str] = (),
        source: str | None = None,
        subtitle_path: Path | None = None,
        transcript_path: Path | None = None,
        trace_path: Path | None = None,
        take_turns: bool = False,
    ) -> None:
        self._speech_paths = _path_per_language(speech_path, spoken, check_speech_path)
        self._subtitle_paths = _path_per_language(subtitle_path, written or [""], check_subtitle_path)
        self._transcript_path = transcript_path
        self._trace_path = trace_path
        self._written = written
        self._source = source
        for path in self.paths:
            check_writable(path)
        self._devices = (
            {} if speech_path or not spoken else _device_per_language(device_name, spoken, take_turns=take_turns)
        )
        for name in self._devices.values():
            locate("output", split_channel(name)[0])
        self._has_old_transcript = bool(transcript_path and transcript_path.exists())
        if len(set(map(Path.resolve, self.paths))) < len(self.paths):
            raise SettingsError("two outputs have the same file name")
        self.on_notice: Callable[[Notice], object] = tell
        self._speakers: dict[str, Speaker] = {}
        self._speech: dict[str, Speaker | SpeechFile] = {}
        self._subtitles: dict[str, SubtitleFile] = {}
        self._transcript: TranscriptFile | None = None
        self.trace: TraceFile | None = None
        self._files: list[OutputFile] = []
        self._sentence: list[Speech] = []
        self._last_sentence: list[Speech] = []
        self._stack = ExitStack()

    @property
    def result_paths(self) -> list[Path]:
        """The files that hold speech or text."""
        return [*self._speech_paths.values(), *self._subtitle_paths.values(), *filter(None, [self._transcript_path])]

    @property
    def paths(self) -> list[Path]:
        return [*self.result_paths, *filter(None, [self._trace_path])]

    @property
    def speakers(self) -> list[Speaker]:
        return list(self._speakers.values())

    @property
    def played_s(self) -> dict[str, Callable[[], float]]:
        return {lang: partial(self._played_s, lang) for lang in self._devices}

    def protect(self, input_file: str | int | Path) -> None:
        """Refuse an output that is this input, given by its name or descriptor."""
        for path in self.paths:
            with suppress(OSError):  # one of the two does not exist
                if os.path.samestat(os.stat(input_file), path.stat()):  # noqa: PTH116 (it may be a descriptor)
                    raise SettingsError(f"{path} is the input, and writing to it would destroy it")

    def __enter__(self) -> "Outputs":
        with ExitStack() as stack:

            def entered(file: File) -> File:
                self._files.append(file)
                stack.enter_context(file)
                return file

            for lang, name in self._devices.items():
                speaker = Speaker(name, on_notice=lambda notice: self.on_notice(notice))
                self._speech[lang] = self._speakers[lang] = stack.enter_context(speaker)
            for lang, path in self._speech_paths.items():
                self._speech[lang] = entered(SpeechFile(path))
            for lang, path in self._subtitle_paths.items():
                self._subtitles[lang] = entered(SubtitleFile(path))
            if self._transcript_path:
                self._transcript = entered(TranscriptFile(self._transcript_path, self._written, self._source))
            if self._trace_path:
                self.trace = entered(TraceFile(self._trace_path))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def keep_old_content(self) -> None:
        """For a run that the user has stopped: a file that it has had nothing for stays as it was."""
        for file in self._files:
            file.keeps_old_content = True

    def untouched_paths(self) -> list[Path]:
        return [file.path for file in self._files if not file.is_touched]

    def write(self, event: Event, *, is_repeat: bool = False) -> None:
        """A repeat, from an interrupted run, is in the transcript already, unless that file has gone since."""
        if self.trace:
            self.trace.write(event)
        if isinstance(event, Speech) and event.lang in self._speech:
            self._speech[event.lang].write(event)
            if event.lang in self._speakers:
                self._sentence = [piece for piece in self._sentence[-_MAX_REPLAYED_PIECES:] if piece.lang == event.lang]
                self._sentence.append(event)
                if event.final:
                    self._last_sentence, self._sentence = self._sentence, []
        elif isinstance(event, Committed):
            if subtitles := self._subtitles.get(event.lang) or self._subtitles.get(""):
                subtitles.write(event)
            if self._transcript and not (is_repeat and self._has_old_transcript):
                self._transcript.write(event)

    def replay_last_sentence(self) -> None:
        if pieces := self._last_sentence:
            samples = np.concatenate([piece.samples for piece in pieces])
            self._speakers[pieces[0].lang].interject(samples, pieces[0].sample_rate)

    def _played_s(self, lang: str) -> float:
        return self._speakers[lang].played_s() if lang in self._speakers else 0.0
