"""What a translation stream needs of a model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from edge_runtime.languages import spoken
from edge_runtime.settings import CLOUD, DIRECT
from edge_runtime.store.catalogue import pair_prefix
from edge_runtime.text.hypothesis import Unit, make_units

Word = Unit[str]
CUT: Word = Unit("", (), 0, 0, 0)  # the last unit of a translation that was stopped before its end
_T5_TASK, _T5_MARK = "translate ", "– "
_MAX_TOKEN_RATIO, _SLACK_TOKENS = 5, 30  # a vocabulary may spell one language in far smaller pieces than another


@dataclass(frozen=True, slots=True)
class Request:
    text: str  # one sentence, or the start of one: given two, a model drops one
    prefix: tuple[str, ...] = ()  # committed target tokens, which the translation must continue
    # The rest is for a model that can use it.
    terms: tuple[tuple[str, str], ...] = ()
    context: str = ""  # earlier sentences of the source
    draft: tuple[str, ...] = ()  # the tokens that followed the prefix last time, which only save time
    stream: Hashable = None  # requests with the same one follow from each other


class Translator(Protocol):
    def serves(self, source: str, target: str) -> bool: ...

    def translate(
        self, requests: Sequence[Request], source: str, target: str, *, aligned: bool = False
    ) -> list[list[Unit[str]]]:
        """What follows each prefix. If `aligned`, a unit's span is the source words that it came from.

        One that ran out of room ends with `CUT`.
        """
        ...

    def target_tokens(self, text: str) -> list[str]:
        """Text as it would stand in a prefix."""
        ...


def is_cut(units: Sequence[Word]) -> bool:
    return bool(units) and not units[-1].text and not units[-1].tokens


def most_tokens(source_tokens: int) -> int:
    """How far an encoder-decoder may run. This only bounds the time that a loop takes."""
    return _MAX_TOKEN_RATIO * source_tokens + _SLACK_TOKENS


def openings(prefix: str) -> tuple[str, str]:
    """The text before the source and before the translation, for a pair with this prefix.

    T5 was also taught to summarise news. Given a bare sentence of news, one time in forty it makes up another story.
    """
    return (prefix + _T5_MARK, _T5_MARK) if prefix.startswith(_T5_TASK) else (prefix, "")


class EncoderDecoder:
    """A model whose pair is picked by text before the source, or by a token for each language."""

    def __init__(self, details: Mapping[str, Any]) -> None:
        self._pairs: dict[str, str] = details.get("pairs", {})
        self._language_tokens: dict[str, str] = details.get("language_tokens", {})

    def serves(self, source: str, target: str) -> bool:
        """A checkpoint that does not name its languages is taken at the user's word."""
        if self._pairs:
            return pair_prefix(self._pairs, source, target) is not None
        return not self._language_tokens or {spoken(source), spoken(target)} <= set(self._language_tokens)


@dataclass(frozen=True, slots=True)
class Hop:
    source: str
    target: str
    translator: Translator | None  # None: the recogniser translates, or only the cloud does
    model: str = ""  # DIRECT, CLOUD, or a fingerprint of the weights

    @property
    def is_direct(self) -> bool:
        return self.model == DIRECT

    @property
    def is_cloud_only(self) -> bool:
        return self.model == CLOUD


def evenly_aligned(
    tokens: Sequence[str], pieces: Sequence[str], forced: int, source_words: float, probabilities: Sequence[float]
) -> list[Unit[str]]:
    """For a model that shows no attention: the target is taken to keep pace with the source."""
    positions = [source_words * (index + 1) / len(tokens) for index in range(len(tokens))]
    return make_units(tokens, pieces, positions, probabilities, forced)[1]
