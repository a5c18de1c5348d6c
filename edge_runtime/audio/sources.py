"""Audio from files and pipes, streamed block by block."""

import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, Resampler, check_rate, to_mono
from edge_runtime.errors import InputError
from edge_runtime.events import Committed, Notice, Samples

_READ_BYTES = 32768
# A playlist can name other files and addresses; nothing but the file itself may be opened.
_NO_OTHER_INPUTS = {"protocol_whitelist": "none"}
# FFmpeg would otherwise study seconds of a pipe before it gives the first sample.
_LOW_DELAY = {"probesize": "32", "analyzeduration": "1", "max_size": "2048"}


class EndOfUtterance:
    """Among a source's blocks, it closes the sentence."""


END_OF_UTTERANCE = EndOfUtterance()


@dataclass(frozen=True, slots=True)
class Earlier:
    """Before a source's blocks: what an interrupted run had done."""

    events: Sequence[Committed]


Block = Samples | Notice | EndOfUtterance | Earlier


class AudioSource(ABC):
    """Blocks of mono samples. A `live` source arrives as it is spoken, so text is committed as early as is safe."""

    sample_rate: int = MODEL_RATE
    live: bool = False
    duration_s: float | None = None  # if it is known

    @abstractmethod
    def __iter__(self) -> Iterator[Block]: ...

    @abstractmethod
    def close(self) -> None:
        """Free what is held. It is called by the thread that iterates."""


class _ByteSource(AudioSource):
    def __init__(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        if not isinstance(path, str | os.PathLike):
            self.name, self._file = "the file", path
            return
        from_stdin = path == "-"
        self.name = "standard input" if from_stdin else os.fspath(path)
        try:
            # Unbuffered, so that a read returns what has arrived and holds no lock at exit.
            self._file = io.FileIO(0, closefd=False) if from_stdin else io.FileIO(path)
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from error
        self.live = from_stdin or not Path(path).is_file()
        if not self.live and Path(path).stat().st_size == 0:
            self._file.close()
            raise InputError(f"{self.name} is empty")

    def close(self) -> None:
        self._file.close()


class RawAudio(_ByteSource):
    """Headerless mono s16le from a file, or from standard input if the path is `-`."""

    def __init__(self, path: str | os.PathLike[str], sample_rate: int) -> None:
        self.sample_rate = check_rate(sample_rate)
        super().__init__(path)

    def __iter__(self) -> Iterator[Samples]:
        odd_byte, empty = b"", True
        while data := self._file.read(_READ_BYTES):
            data, empty = odd_byte + data, False
            odd_byte = data[len(data) // 2 * 2 :]
            yield to_mono(np.frombuffer(data, "<i2", len(data) // 2))
        if empty:
            raise InputError(f"{self.name} is empty")


class AudioFile(_ByteSource):
    """The sound of any audio or video file that FFmpeg reads, or of standard input if the path is `-`."""

    def __init__(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        super().__init__(path)
        self._blocks = self._decode()
        # A file is tried now, so that a bad one is refused before any model is fetched.
        self._first = NO_SAMPLES if self.live else next(self._blocks)

    def __iter__(self) -> Iterator[Samples]:
        yield self._first
        yield from self._blocks

    def _decode(self) -> Iterator[Samples]:
        import av

        read_s, rate, resampler = 0.0, MODEL_RATE, Resampler(MODEL_RATE, MODEL_RATE)
        options = _NO_OTHER_INPUTS | (_LOW_DELAY if self.live else {})
        try:
            options |= {"ignore_length": "1"} if not self.live and _has_sound_past_its_length(self._file) else {}
            with self._file, av.open(self._file, "r", options=options, metadata_errors="ignore") as container:
                if not container.streams.audio:
                    raise InputError(f"{self.name} has no sound track")
                self.duration_s = container.duration / av.time_base if container.duration else None
                for frame in container.decode(container.streams.audio[0]):
                    if frame.sample_rate != rate:  # joined recordings can change rate in mid-file
                        yield from () if not read_s else (resampler.process(NO_SAMPLES, last=True),)
                        rate = check_rate(frame.sample_rate)
                        resampler = Resampler(rate, MODEL_RATE)
                    read_s += frame.samples / rate
                    values = frame.to_ndarray()
                    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
                    yield resampler.process(to_mono(_as_float(values)))
        except (av.FFmpegError, OSError) as error:
            problem = f"is damaged after {read_s:.1f} s" if read_s else "is not audio or video that can be read"
            raise InputError(f"{self.name} {problem}: {error.strerror}") from error
        if not read_s:
            raise InputError(f"{self.name} holds no sound")
        yield resampler.process(NO_SAMPLES, last=True)


def _has_sound_past_its_length(file: IO[bytes]) -> bool:
    """A recorder that crashed leaves a WAV header from earlier on. After a true length comes nothing, or a tag."""
    head = file.read(4096)
    at, after = head.find(b"data"), b""
    if head.startswith(b"RIFF") and at > 0:
        size = int.from_bytes(head[at + 4 : at + 8], "little")
        file.seek(at + 8 + size + size % 2)
        after = file.read(4)
    file.seek(0)
    return len(after) == 4 and not re.fullmatch(rb"[A-Za-z_][\w ]{3}|ID3.", after)


def _as_float(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return values
    half_range = 2.0 ** (8 * values.itemsize - 1)
    return np.asarray(values / half_range - (values.dtype.kind == "u"))
