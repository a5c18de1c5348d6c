"""Translates one stream of committed text. The committed target is a forced prefix of every later translation."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean

from edge_runtime.events import Committed, Draft, Event, Translation
from edge_runtime.memory.literals import unfinished_amount_from
from edge_runtime.text.disfluency import fluent
from edge_runtime.text.hypothesis import text_of
from edge_runtime.text.script import Writer
from edge_runtime.text.units import count_words, has_words
from edge_runtime.translator.confidence import CLOUD_CONFIDENCE, confidence_of
from edge_runtime.translator.policy import POLICIES, committable
from edge_runtime.translator.resolver import Answer, Resolver, Sentence


@dataclass(slots=True, kw_only=True)
class _Growing(Sentence):
    resolver: Resolver  # it stays for the sentence, since the committed tokens are its model's
    last: Committed
    start_s: float  # of the source that no translation event has covered yet
    translated_source: str = ""  # what `pending` came from
    said: str = ""  # `source` as it was spoken, with its fillers and stutters
    heard: list[tuple[float, float]] = field(default_factory=list)  # each piece's end in `source`, and its confidence
    covered_words: float = 0.0  # how far into the source the committed words reach

    def add(self, piece: Committed) -> None:
        self.said += piece.text
        is_user_phrase = piece.final and self.resolver.user_phrase(self.said)
        self.source = self.said if is_user_phrase else self.followed_by("")
        self.heard.append((count_words(self.source), piece.confidence))
        self.last = piece

    def followed_by(self, draft: str) -> str:
        return fluent(self.said + draft, self.resolver.hop.source)


class TranslationStream:
    """With no `latency`, only whole sentences are translated."""

    def __init__(self, target: str, latency: str | None) -> None:
        self._target, self._policy = target, POLICIES[latency] if latency else None
        self._sentence: _Growing | None = None
        self._source_draft, self._writer = "", Writer(target)

    def update(
        self, texts: Sequence[Committed | Draft], resolver: Resolver, arrived_s: float = 0.0, *, is_wanted: bool = True
    ) -> Iterator[list[Event]]:
        """The cloud's deadline runs from `arrived_s`, so that one wait is never added to another.

        While no one wants the language, only a sentence that has been begun is finished.
        """
        arrived_s, finished = arrived_s or time.monotonic(), []
        for text in texts:
            self._source_draft = text.text if isinstance(text, Draft) else ""
            if isinstance(text, Committed):
                sentence = self._sentence or _Growing(resolver=resolver, last=text, start_s=text.start)
                sentence.add(text)
                self._sentence = None if text.final else sentence
                finished += [sentence] * (text.final and (is_wanted or bool(sentence.committed)))
        for own, group in groupby(finished, lambda sentence: sentence.resolver):
            sentences = list(group)
            answers = own.finish(sentences, arrived_s if self._policy else None)
            events = [self._event(s, a, final=True) for s, a in zip(sentences, answers, strict=True)]
            yield [*events, *self._writer.draft("")]
        if is_wanted and self._sentence and (advanced := self._advance(self._sentence, arrived_s)):
            yield advanced

    def _advance(self, sentence: _Growing, arrived_s: float) -> list[Event]:
        resolver, source = sentence.resolver, sentence.followed_by(self._source_draft)
        if not has_words(sentence.source) or not self._policy or source == sentence.translated_source:
            return []
        units = resolver.guess(sentence, source)
        count = committable(sentence.pending, units, _sure_words(sentence, source), count_words(source), self._policy)
        if count and not sentence.committed:
            count *= not resolver.may_be_known(sentence.source, sentence.last.end - sentence.start_s)
        better = resolver.better_words(sentence, units, arrived_s) if count else []
        new, sentence.pending = (better, []) if better else (units[:count], units[count:])
        sentence.committed += new
        sentence.translated_source = source
        events: list[Event] = []
        if better:
            events.append(self._event(sentence, Answer(text_of(new), "cloud", confidence=CLOUD_CONFIDENCE)))
        elif new:
            answer = Answer(text_of(new), confidence=confidence_of(new))
            events.append(self._event(sentence, answer, reach_words=max(unit.end for unit in new)))
        return events + self._writer.draft(text_of(sentence.pending))

    def _event(
        self, sentence: _Growing, answer: Answer, *, final: bool = False, reach_words: float | None = None
    ) -> Translation:
        """`reach_words` is how far into the source the answer goes, if that is known."""
        last, start_s, sentence.start_s = sentence.last, sentence.start_s, sentence.last.end
        source_confidence = _source_confidence(sentence, reach_words or count_words(sentence.source))
        sentence.covered_words = max(sentence.covered_words, reach_words or 0)
        return Translation(
            self._target,
            self._writer.write(answer.text),
            start_s,
            last.end,
            last.sentence,
            final,
            answer.origin,
            speaker=last.speaker,
            confidence=min(answer.confidence, source_confidence),
        )


def _source_confidence(sentence: _Growing, reach_words: float) -> float:
    """The mean over the least sure fifth of the source words between the committed words' reach and `reach_words`.

    Most long sentences have one unsure word, so going by the least sure alone would mark nearly all of them.
    """
    start_words = min(sentence.covered_words, reach_words - 1)
    by_word: list[float] = []
    before_words = 0.0
    for after_words, confidence in sentence.heard:
        by_word += [confidence] * math.ceil(min(after_words, reach_words) - max(before_words, start_words))
        before_words = after_words
    if not by_word:
        return sentence.last.confidence
    return fmean(sorted(by_word)[: math.ceil(len(by_word) / 5)])


def _sure_words(sentence: _Growing, with_draft: str) -> float:
    """The committed source, short of a term or an amount that is not all there yet."""
    terms, said = sentence.resolver.terms(), sentence.source
    open_starts = [match.start for match in terms.find(with_draft) if match.start < len(said) < match.stop]
    open_starts.append(unfinished_amount_from(said, with_draft, sentence.resolver.hop.source))
    return count_words(said[: min([terms.unfinished_from(said), *open_starts])])
