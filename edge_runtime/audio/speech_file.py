"""Speech written to an audio file, each piece at the time when it is due."""

from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from edge_runtime.audio.samples import to_int16
from edge_runtime.errors import SettingsError, writing
from edge_runtime.events import Samples, Speech
from edge_runtime.playout.output_file import OutputFile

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


class SpeechEncoder:
    """Encodes speech into an open file, in the format that `suffix` stands for. Closing it leaves the file open."""

    def __init__(self, file: IO[bytes], suffix: str) -> None:
        container_format, self._codec, self._codec_rate = _FORMATS[suffix.lower()]
        self._container: Any = av.open(file, "w", format=container_format)
        self._stream: Any = None
        self._written_frames = 0

    def write(self, speech: Speech) -> None:
        while (gap := round(speech.start * speech.sample_rate) - self._written_frames) > 1:
            self._encode(np.zeros(min(gap, speech.sample_rate), np.float32), speech.sample_rate)
        if len(speech.samples):
            self._encode(speech.samples, speech.sample_rate)

    def close(self) -> None:
        with self._container:
            if self._stream is None:  # a header is only written with the first sample
                self._encode(np.zeros(1, np.float32), _EMPTY_FILE_RATE)
            self._container.mux(self._stream.encode(None))

    def _encode(self, samples: Samples, rate: int) -> None:
        if self._stream is None:
            self._stream = self._container.add_stream(self._codec, rate=self._codec_rate or rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(to_int16(samples)[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = rate, self._written_frames
        self._container.mux(self._stream.encode(frame))
        self._written_frames += len(samples)


class SpeechFile(OutputFile):
    """An audio file, whose name gives its format."""

    def __init__(self, path: Path) -> None:
        check_speech_path(path)
        super().__init__(path)
        self._encoder: SpeechEncoder | None = None

    def write(self, speech: Speech) -> None:
        with writing(self.path, av.FFmpegError):
            self._open_encoder().write(speech)

    def _finish(self) -> None:
        with writing(self.path, av.FFmpegError):
            self._open_encoder().close()

    def _open_encoder(self) -> SpeechEncoder:
        if self._encoder is None:
            self._encoder = SpeechEncoder(self._open(), self.path.suffix)
        return self._encoder
