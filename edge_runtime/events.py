"""What an interpreter reports. Joining the `text` of one type and language gives the whole text."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Origin = Literal["local", "cache", "cloud"]
DOUBTFUL_BELOW = 0.5  # text with less confidence than this is marked wherever it is shown


@dataclass(frozen=True, slots=True)
class Event:
    type: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """The event as `--json` prints it: everything but the samples, with times to the millisecond."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "samples"}
        values = {name: value for name, value in values.items() if value is not None}
        return {"type": self.type} | {k: round(v, 3) if isinstance(v, float) else v for k, v in values.items()}


@dataclass(frozen=True, slots=True)
class Ready(Event):
    """The models are loaded and warm. Always first."""

    type: ClassVar[str] = "ready"
    models: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Draft(Event):
    """The uncommitted tail. It replaces the last draft in its language."""

    type: ClassVar[str] = "draft"
    lang: str
    text: str


@dataclass(frozen=True, slots=True)
class Committed(Event):
    """Text that never changes. Times are seconds of input; `final` closes the sentence."""

    lang: str
    text: str
    start: float
    end: float
    sentence: int
    final: bool
    speaker: int | None = field(default=None, kw_only=True)  # from 1, if speakers are told apart
    confidence: float = field(default=1.0, kw_only=True)  # from 0, a guess, to 1

    @property
    def is_doubtful(self) -> bool:
        return self.confidence < DOUBTFUL_BELOW

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "Committed":
        kind = Transcript if values["type"] == Transcript.type else Translation
        return kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values})


@dataclass(frozen=True, slots=True)
class Transcript(Committed):
    type: ClassVar[str] = "transcript"


@dataclass(frozen=True, slots=True)
class Translation(Committed):
    type: ClassVar[str] = "translation"
    origin: Origin = "local"


@dataclass(frozen=True, slots=True)
class Speech(Event):
    """A piece of audio. A phrase's first piece carries its text.

    `rate` is the speaking rate (1.0 is the voice's own), and `start` the second of input at which the piece is due.
    """

    type: ClassVar[str] = "speech"
    lang: str
    text: str
    duration: float
    rate: float
    start: float
    sentence: int
    final: bool
    sample_rate: int
    samples: Samples = field(repr=False, compare=False)
    speaker: int | None = None


@dataclass(frozen=True, slots=True)
class Notice(Event):
    """Something that the user should know and that does not stop the run."""

    type: ClassVar[str] = "notice"
    code: str
    message: str
