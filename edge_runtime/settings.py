"""What to interpret, and with which models. The CLI and the API build the same value."""

import os
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from edge_runtime.errors import SettingsError
from edge_runtime.languages import ENGLISH, language_code, spoken

LATENCIES = ("fast", "balanced", "careful")
DIRECT, CLOUD, AUTO = "direct", "cloud", "auto"
KEY_VARIABLE = "EDGE_INTERPRET_CLOUD_KEY"
_MAX_DEADLINE_S = 600


@dataclass(frozen=True, slots=True)
class Cloud:
    """An OpenAI-compatible endpoint. Only text is sent to it, unless `audio` is set."""

    url: str = field(repr=False)
    model: str | None = None
    share: float = 0.2  # of the characters, or of the seconds of audio, that may be sent
    deadline_s: float | None = None
    audio: bool = False
    asr_model: str = "whisper-1"
    voice: str | None = None  # "VOICE" or "MODEL:VOICE"

    def __post_init__(self) -> None:
        check_url(self.url, ("http", "https"), "the cloud's address must be like https://host/v1")
        if not 0 <= self.share <= 1:
            raise SettingsError(f"the cloud's share must lie between 0 and 1, not {self.share}")
        if self.deadline_s is not None and not 0 < self.deadline_s <= _MAX_DEADLINE_S:
            raise SettingsError(f"the cloud's deadline must be above 0 and at most {_MAX_DEADLINE_S} seconds")
        if self.voice and not self.audio:
            raise SettingsError("a remote voice needs audio to be allowed: add --cloud-audio")

    @property
    def address(self) -> str:
        """Without the query, which may hold a key."""
        return self.url.partition("?")[0]

    def key(self) -> str:
        return key_for(self.url)

    def deadline(self, *, live: bool, alone: bool = False) -> float:
        """By default it is longer when no listener waits, or when there is no local answer to use."""
        return self.deadline_s or (10.0 if not live else 4.0 if alone else 1.0)


def check_url(url: str, schemes: tuple[str, ...], advice: str) -> None:
    """The address is never echoed, since it may hold a key."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SettingsError(f"{advice}, with any key in {KEY_VARIABLE}")


def key_for(url: str) -> str:
    """OpenAI's own variable goes to OpenAI alone."""
    is_openai = urlsplit(url).hostname == "api.openai.com"
    key = (os.environ.get(KEY_VARIABLE) or os.environ.get("OPENAI_API_KEY", "") * is_openai).strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{KEY_VARIABLE} holds a character that no key has")
    return key


@dataclass(frozen=True, slots=True)
class Settings:
    source: str  # a language, several with commas between them, or AUTO
    targets: tuple[str, ...] = ()
    asr: str | None = None
    mt: tuple[str, ...] = ()
    voices: tuple[str, ...] = ()
    latency: str = "balanced"
    profile: str | None = None
    speak: bool = True
    source_text: bool = False
    glossaries: tuple[str, ...] = ()
    phrasebooks: tuple[str, ...] = ()
    encoding: str | None = None
    remember: bool = False
    cloud: Cloud | None = None
    speakers: bool = False
    strict: bool = True  # a named model that fits none of the languages is an error
    realtime: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        sources = [AUTO] if self.source.strip().lower() == AUTO else map(language_code, self.source.split(","))
        object.__setattr__(self, "source", ",".join(dict.fromkeys(sources)))
        object.__setattr__(self, "targets", tuple(dict.fromkeys(map(language_code, self.targets))))
        if self.latency not in LATENCIES:
            raise SettingsError(f"unknown latency {self.latency!r}: use one of {', '.join(LATENCIES)}")
        if len(self.sources) == 1 and spoken(self.source) in map(spoken, self.targets):
            raise SettingsError(f"{spoken(self.source)} is both the source and a target; for captions, name no target")
        if CLOUD in self.mt and not self.cloud:
            raise SettingsError("--mt cloud needs --cloud URL")
        if self.realtime:
            check_url(
                self.realtime, ("ws", "wss"), "the realtime address must be like wss://host/v1/realtime/translations"
            )
            if len(self.targets) != 1:
                raise SettingsError("a realtime endpoint translates into exactly one language")

    @property
    def sources(self) -> tuple[str, ...]:
        """Empty if any language may be spoken."""
        return () if self.source == AUTO else tuple(self.source.split(","))

    @property
    def languages(self) -> tuple[str, ...]:
        """Those that the user's files are about, the source first."""
        return tuple(dict.fromkeys((*(self.sources or (ENGLISH,)), *self.targets)))

    def direction(self, source: str) -> "Settings":
        """For while this language is spoken. It is not translated into itself."""
        targets = tuple(target for target in self.targets if spoken(target) != spoken(source))
        return replace(self, source=source, targets=targets, realtime=None)
