"""What to interpret, and with which models. The CLI and the API build the same value."""

from dataclasses import dataclass

from edge_runtime.errors import SettingsError
from edge_runtime.languages import language_code, spoken

LATENCIES = ("fast", "balanced", "careful")
DIRECT = "direct"


@dataclass(frozen=True, slots=True)
class Settings:
    source: str
    targets: tuple[str, ...] = ()
    asr: str | None = None
    mt: tuple[str, ...] = ()
    voices: tuple[str, ...] = ()
    latency: str = "balanced"
    profile: str | None = None
    speak: bool = True
    source_text: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", language_code(self.source))
        object.__setattr__(self, "targets", tuple(dict.fromkeys(map(language_code, self.targets))))
        if self.latency not in LATENCIES:
            raise SettingsError(f"unknown latency {self.latency!r}: use one of {', '.join(LATENCIES)}")
        if spoken(self.source) in map(spoken, self.targets):
            raise SettingsError(f"{spoken(self.source)} is both the source and a target; for captions, name no target")
