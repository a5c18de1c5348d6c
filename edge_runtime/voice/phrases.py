"""Decides when committed text is worth speaking. A voice given single words sounds like a list."""

from dataclasses import dataclass, replace

from edge_runtime.events import Committed
from edge_runtime.languages import ENGLISH
from edge_runtime.text.sentences import CLAUSE_END
from edge_runtime.text.units import count_words
from edge_runtime.voice.normalise import safe_cut

_MIN_WORDS = 2
_LEAD_S = 0.35  # a phrase is begun this long before the speaker runs dry, so that it is ready in time


@dataclass(frozen=True, slots=True)
class Phrase:
    text: str
    start_s: float  # in the input
    sentence: int
    final: bool
    speaker: int | None = None


class Phraser:
    def __init__(self, lang: str = ENGLISH) -> None:
        self._lang = lang
        self._complete: list[Phrase] = []
        self._open: Phrase | None = None

    @property
    def is_holding_text(self) -> bool:
        return self._open is not None

    def add(self, piece: Committed) -> None:
        if self._open is None:
            self._open = Phrase("", piece.start, piece.sentence, False, piece.speaker)
        self._open = replace(self._open, text=self._open.text + piece.text, sentence=piece.sentence, final=piece.final)
        if piece.final:
            self._complete.append(self._open)
            self._open = None

    def take(self, backlog_s: float, draft: str = "") -> list[Phrase]:
        """Finished sentences go at once. The rest gathers for as long as the listener has something to hear.

        A lone word waits for another, unless the draft shows that it ends a clause. So does an amount,
        since the word after "$5" may be "million".
        """
        phrases, self._complete = self._complete, []
        if phrases or self._open is None or backlog_s > _LEAD_S:
            return phrases
        text = self._open.text
        ready = safe_cut(text, len(text), draft, self._lang)
        clause_end = max((match.end() for match in CLAUSE_END.finditer(text) if match.end() <= ready), default=0)
        is_enough = count_words(text[clause_end:ready]) >= _MIN_WORDS or CLAUSE_END.match(text[ready:] + draft)
        cut = ready if is_enough else safe_cut(text, clause_end, draft, self._lang)
        if not cut:
            return []
        phrase = replace(self._open, text=text[:cut])
        self._open = replace(phrase, text=text[cut:]) if text[cut:] else None
        return [phrase]
