"""Audio from files and pipes, streamed block by block."""

import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, Resampler, check_rate, from_pcm_pieces, to_mono
from edge_runtime.errors import InputError
from edge_runtime.events import Committed, Notice, Samples

_READ_BYTES = 32768
# A playlist can name other files and addresses; nothing but the file itself may be opened.
_NO_OTHER_INPUTS = {"protocol_whitelist": "none"}
# FFmpeg would otherwise study seconds of a pipe before it gives the first sample.
_LOW_DELAY = {"probesize": "32", "analyzeduration": "1", "max_size": "2048"}
_STATE_THEIR_LENGTH = ("flac", "mov")  # that of others may be a guess from the bit rate
_UNKNOWN_WAV_BYTES = 0x7FFF0000  # a program that writes to a pipe states this or more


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
        pieces = iter(lambda: self._file.read(_READ_BYTES) or b"", b"")
        if not (first := next(pieces, b"")):
            raise InputError(f"{self.name} is empty")
        yield from from_pcm_pieces(chain([first], pieces))


class AudioFile(_ByteSource):
    """The sound of any audio or video file that FFmpeg reads, or of standard input if the path is `-`."""

    def __init__(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        super().__init__(path)
        self._missing_bytes = 0
        self._blocks = self._decode()
        # A file is tried now, so that a bad one is refused before any model is fetched.
        self._first = NO_SAMPLES if self.live else next(self._blocks)

    def samples(self) -> Iterator[Samples]:
        return chain([self._first], self._blocks)

    def __iter__(self) -> Iterator[Samples | Notice]:
        yield from self.samples()
        if self._missing_bytes > 0:  # or the header is wrong, and nothing is missing: there is no telling
            yield Notice("truncated", f"{self.name} is shorter than its header says, so its end may be missing")

    def _decode(self) -> Iterator[Samples]:
        import av

        read_s, rate, resampler = 0.0, MODEL_RATE, Resampler(MODEL_RATE, MODEL_RATE)
        options = _NO_OTHER_INPUTS | (_LOW_DELAY if self.live else {})
        # From 19 on, PyAV takes tags that are not UTF-8 by itself. Python 3.10 cannot have that version.
        any_tags: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        try:
            self._missing_bytes = 0 if self.live else _wav_shortfall(self._file)
            options |= {"ignore_length": "1"} if self._missing_bytes < 0 else {}
            with self._file, av.open(self._file, "r", options=options, **any_tags) as container:
                if not container.streams.audio:
                    raise InputError(f"{self.name} has no sound track")
                self.duration_s = container.duration / av.time_base if container.duration else None
                track, is_stated = container.streams.audio[0], container.format.name.startswith(_STATE_THEIR_LENGTH)
                stated_s = (
                    float(track.duration * track.time_base) if is_stated and track.duration and track.time_base else 0
                )
                for frame in container.decode(track):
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
        if read_s < 0.98 * stated_s - 1:
            raise InputError(f"{self.name} is cut short: it ends at {read_s:.1f} s of {stated_s:.1f}")


def _wav_shortfall(file: IO[bytes]) -> int:
    """How many more bytes of sound a WAV header states than there are. A recorder that crashed leaves it too few."""
    head, shortfall = file.read(4096), 0
    if head.startswith(b"RIFF") and (at := head.find(b"data")) > 0:
        size = int.from_bytes(head[at + 4 : at + 8], "little")
        shortfall = 0 if size >= _UNKNOWN_WAV_BYTES else at + 8 + size - file.seek(0, os.SEEK_END)
        file.seek(at + 8 + size + size % 2)
        if shortfall < 0 and re.fullmatch(rb"(?s)[A-Za-z_][\w ]{3}|ID3.|.{0,3}", file.read(4)):  # a tag follows
            shortfall = 0
    file.seek(0)
    return shortfall


def _as_float(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return values
    half_range = 2.0 ** (8 * values.itemsize - 1)
    return np.asarray(values / half_range - (values.dtype.kind == "u"))
