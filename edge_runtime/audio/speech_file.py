"""Speech written to an audio file, each piece at the time when it is due."""

from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from edge_runtime.audio.samples import to_int16
from edge_runtime.errors import SettingsError, writing
from edge_runtime.events import Samples, Speech

# Suffix: container, codec, and the rate if the codec does not take every rate.
_FORMATS = {
    ".wav": ("wav", "pcm_s16le", None),
    ".flac": ("flac", "flac", None),
    ".mp3": ("mp3", "libmp3lame", None),
    ".m4a": ("ipod", "aac", None),
    ".aac": ("adts", "aac", None),
    ".ogg": ("ogg", "libopus", 48000),
    ".opus": ("ogg", "libopus", 48000),
}
_EMPTY_FILE_RATE = 22050


def check_speech_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise SettingsError(f"cannot tell the audio format of {path}: end its name with one of {', '.join(_FORMATS)}")


class SpeechFile:
    def __init__(self, path: Path, file: IO[bytes] | None = None) -> None:
        """With `file`, that is written to and left open, and `path` gives only the format."""
        check_speech_path(path)
        self._path = path
        container_format, self._codec, self._codec_rate = _FORMATS[path.suffix.lower()]
        self._stream: Any = None
        self._written_frames = 0
        with writing(self._path, av.FFmpegError):
            output = file or path.open("wb", buffering=0)
            self._file = nullcontext() if file else output
            self._container: Any = av.open(output, "w", format=container_format)

    def __enter__(self) -> "SpeechFile":
        return self

    def __exit__(self, *_: object) -> None:
        with writing(self._path, av.FFmpegError), self._file, self._container:
            if self._stream is None:  # a header is only written with the first sample
                self._encode(np.zeros(1, np.float32), _EMPTY_FILE_RATE)
            self._container.mux(self._stream.encode(None))

    def write(self, speech: Speech) -> None:
        with writing(self._path, av.FFmpegError):
            while (gap := round(speech.start * speech.sample_rate) - self._written_frames) > 1:
                self._encode(np.zeros(min(gap, speech.sample_rate), np.float32), speech.sample_rate)
            if len(speech.samples):
                self._encode(speech.samples, speech.sample_rate)

    def _encode(self, samples: Samples, rate: int) -> None:
        if self._stream is None:
            self._stream = self._container.add_stream(self._codec, rate=self._codec_rate or rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(to_int16(samples)[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = rate, self._written_frames
        self._container.mux(self._stream.encode(frame))
        self._written_frames += len(samples)
