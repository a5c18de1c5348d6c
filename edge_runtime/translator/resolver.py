"""Decides who answers a request: the phrase cache, the local model, or the cloud."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from edge_runtime.aids import Aids
from edge_runtime.cloud.chat import Question
from edge_runtime.cloud.router import doubt
from edge_runtime.events import Origin
from edge_runtime.memory.glossary import Match, TermIndex
from edge_runtime.memory.literals import literals
from edge_runtime.memory.phrases import Learned
from edge_runtime.text.hypothesis import text_of, tokens_of
from edge_runtime.text.sentences import CLAUSE_END
from edge_runtime.text.units import continuation, count_words, has_words
from edge_runtime.translator.capitals import without_emphasis
from edge_runtime.translator.confidence import CLOUD_CONFIDENCE, FAULT_CONFIDENCE, confidence_of, is_untranslated
from edge_runtime.translator.enforcer import Enforcer, Task
from edge_runtime.translator.engine import Hop, Request, Word, is_cut
from edge_runtime.translator.policy import lacks_a_clause, outgrows_one_word
from edge_runtime.translator.terms import hints, missing, with_terms_added

# How much of a sentence may be said, with nothing committed, while it could still turn out to be a known phrase.
_USER_HOLD_S, _WARMED_HOLD_S = 8.0, 2.5
_MAX_CONTEXT_WORDS = 250
_PARALLEL_REQUESTS = 8
_MIN_CLOUD_WORDS, _UNSAFE_LAST_WORDS = 6, 2  # in mid-sentence: a model rounds off a fragment
_MIN_USEFUL_S = 0.05


@dataclass(slots=True)
class Sentence:
    source: str = ""
    committed: list[Word] = field(default_factory=list)
    pending: list[Word] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Answer:
    text: str  # what follows the committed words
    origin: Origin = "local"
    probabilities: Sequence[float] = ()
    is_worth_keeping: bool = True
    confidence: float = 1.0  # from 0, a guess, to 1


class Resolver:
    """One for each stream and direction. `arrived_s` is when the text came, on the monotonic clock, if it is live."""

    def __init__(self, hop: Hop, aids: Aids) -> None:
        self.hop, self.aids, self._pair = hop, aids, (hop.source, hop.target)
        self._enforcer = Enforcer(hop.translator, *self._pair) if hop.translator else None
        self._context, self._stream = "", object()

    def terms(self) -> TermIndex:
        return self.aids.glossary.get()[0].terms(*self._pair)

    def going_on(self, text: str, start: str) -> Sentence:
        """A sentence whose translation must begin with `start`."""
        return Sentence(text, [self._enforcer.unit(f" {start}", 0, 0)] if self._enforcer else [])

    def user_phrase(self, text: str) -> str | None:
        return self.aids.phrases.user_phrase(text, *self._pair)

    def may_be_known(self, start: str, said_s: float) -> bool:
        phrases = self.aids.phrases
        return (said_s < _USER_HOLD_S and phrases.begins_user_phrase(start, *self._pair)) or (
            said_s < _WARMED_HOLD_S and phrases.begins_warmed_phrase(start, *self._pair, self._made_with())
        )

    def guess(self, sentence: Sentence, source: str) -> list[Word]:
        """The local model's translation of a sentence so far, beyond the committed words."""
        return self._translate([sentence], [source.strip()], whole=False)[0]

    def better_words(self, sentence: Sentence, guess: Sequence[Word], arrived_s: float) -> list[Word]:
        """The cloud's next words for a sentence that is still growing, if the guess is doubtful enough."""
        if not (self.aids.cloud and self._enforcer and count_words(sentence.source) >= _MIN_CLOUD_WORDS):
            return []
        local = Answer(text_of(guess), probabilities=[unit.probability for unit in guess if unit.is_word])
        (answer,) = self._with_cloud([sentence], [local], arrived_s, whole=False)
        rest = answer.text.rsplit(" ", _UNSAFE_LAST_WORDS)[0] if " " in answer.text.strip() else answer.text[:-3]
        if answer.origin != "cloud" or not has_words(rest):
            return []
        if missing(self._matches(sentence.source), text_of(sentence.committed) + rest):
            return []  # the cut may have split a term
        return [self._enforcer.unit(rest, 0, 0)]

    def finish(self, sentences: Sequence[Sentence], arrived_s: float | None, heard: str | None = None) -> list[Answer]:
        """The rest of each. `heard` is the recogniser's own translation of the only sentence, in place of a model's."""
        made_with = self._made_with()
        answers = [self._recall(sentence, made_with) for sentence in sentences]
        fresh = [sentence for sentence, answer in zip(sentences, answers, strict=True) if answer is None]
        made = self._local(fresh) if heard is None else [Answer(heard, is_worth_keeping=False)] * len(fresh)
        made = self._with_cloud(fresh, made, arrived_s, whole=True) if self.aids.cloud else made
        learned = [
            Learned(
                sentence.source.strip(), (text_of(sentence.committed) + answer.text).strip(), _lowest(sentence, answer)
            )
            for sentence, answer in zip(fresh, made, strict=True)
            if answer.is_worth_keeping
        ]
        self.aids.phrases.learn(learned, *self._pair, made_with)
        self._count(sentences, fresh, made)
        self._remember_context(sentences)
        return [answer or made.pop(0) for answer in answers]

    def _matches(self, text: str) -> list[Match]:
        """The terms, addresses and amounts in `text`."""
        matches = self.terms().find(text)
        for literal in literals(without_emphasis(text), *self._pair):
            if all(literal.stop <= match.start or match.stop <= literal.start for match in matches):
                matches.append(literal)
        return sorted(matches, key=lambda match: match.start)

    def _made_with(self) -> str:
        cloud = self.aids.cloud and f"{self.aids.cloud.settings.address} {self.aids.cloud.settings.model}"
        return f"{self.hop.model} {self.aids.glossary.get()[1]} {cloud}"

    def _recall(self, sentence: Sentence, made_with: str) -> Answer | None:
        if not has_words(sentence.source):
            marks = sentence.source.strip()
            return Answer(f" {marks}" if marks and not sentence.committed else "")
        known = self._known(sentence.source, made_with)
        if known is None or (rest := continuation(text_of(sentence.committed), known.target)) is None:
            return None
        return Answer(rest, "cache", confidence=known.confidence)

    def _known(self, text: str, made_with: str) -> Learned | None:
        if own := self.user_phrase(text):
            return Learned(text, own, confidence=1.0)
        learned = self.aids.phrases.learned_phrase(text, *self._pair, made_with)
        if learned and missing(self._matches(text), learned.target):
            return None  # an earlier release may have stored a wrong amount
        return learned

    def _local(self, sentences: Sequence[Sentence]) -> list[Answer]:
        texts = [sentence.source.strip() for sentence in sentences]
        results = self._translate(sentences, texts, whole=True)
        answers = []
        for sentence, text, units in zip(sentences, texts, results, strict=True):
            if not sentence.committed:
                units = self._second_thoughts(text, units)
            answers.append(self._answer(sentence, units))
        return answers

    def _answer(self, sentence: Sentence, units: Sequence[Word]) -> Answer:
        """Where the model says nothing, or there is none, the source stands: no sentence is lost."""
        whole = text_of([*sentence.committed, *units])
        if not has_words(whole):
            return Answer(f" {sentence.source.strip()}", probabilities=[0.0], is_worth_keeping=False, confidence=0.0)
        confidence = confidence_of(units)
        if is_untranslated(sentence.source, whole):
            confidence = min(confidence, FAULT_CONFIDENCE)
        probabilities = [unit.probability for unit in units if unit.is_word]
        return Answer(text_of(units), "local", probabilities, is_worth_keeping=not is_cut(units), confidence=confidence)

    def _second_thoughts(self, text: str, units: list[Word]) -> list[Word]:
        """Another translation of a whole sentence, if `units` are of a suspect length and the other is not."""
        if outgrows_one_word(text_of(units), text):
            return self._word_alone(text, units)
        if is_cut(units):
            other = self._clause_by_clause(text)
            return other if other and not is_cut(other) else units
        if lacks_a_clause(text_of(units), text):
            other = self._clause_by_clause(text)  # if it is no longer, the language is a terse one
            return other if lacks_a_clause(text_of(units), text_of(other)) else units
        return units

    def _word_alone(self, text: str, units: list[Word]) -> list[Word]:
        """A model may take "No." for the start of "No. 5". Without its stop, the word is only a word."""
        word = text.rstrip(".。")
        if word == text or not self._enforcer:
            return units
        (other,) = self._translate([Sentence(word)], [word], whole=True)
        if not other or count_words(text_of(other)) >= count_words(text_of(units)) or is_cut(other):
            return units
        if confidence_of(other) <= confidence_of(units):
            return units
        return [*other, self._enforcer.unit(".", 0, 0)] if other[-1].is_word else other

    def _clause_by_clause(self, text: str) -> list[Word]:
        """The first half alone, and then the whole as its continuation."""
        ends = [match.start() for match in CLAUSE_END.finditer(text) if has_words(text[match.end() :])]
        if not ends:
            return []
        half = text[: min(ends, key=lambda end: abs(2 * end - len(text)))]
        (start,) = self._translate([Sentence(half)], [half], whole=True)
        while start and not start[-1].is_word:
            start.pop()
        return start + self._translate([Sentence(text, start)], [text], whole=True)[0]

    def _translate(self, sentences: Sequence[Sentence], texts: Sequence[str], *, whole: bool) -> list[list[Word]]:
        if not self._enforcer:
            return [[] for _ in sentences]
        tasks = []
        for sentence, text in zip(sentences, texts, strict=True):
            request = Request(
                without_emphasis(text),
                prefix=tuple(tokens_of(sentence.committed)),
                context=self._context,
                draft=tuple(tokens_of(sentence.pending)),
                stream=self._stream,
            )
            tasks.append(Task(request, sentence.committed, self._matches(text)))
        return self._enforcer.translate(tasks, whole=whole)

    def _with_cloud(
        self, sentences: Sequence[Sentence], local: Sequence[Answer], arrived_s: float | None, *, whole: bool
    ) -> list[Answer]:
        cloud = self.aids.cloud
        assert cloud
        is_alone, answers = self.hop.is_cloud_only, list(local)
        deadline_s = cloud.settings.deadline(live=arrived_s is not None, alone=is_alone)
        matches = [self._matches(sentence.source) for sentence in sentences]
        requests = [
            (_doubt(sentence, answer, found), len(sentence.source))
            for sentence, answer, found in zip(sentences, local, matches, strict=True)
        ]
        if whole and not is_alone:
            self.aids.router.see(requests)
        is_in_time = arrived_s is None or arrived_s + deadline_s > time.monotonic() + _MIN_USEFUL_S
        if is_alone:
            picked = list(range(len(sentences)))
        else:  # when all that is left is a full stop, there is nothing to improve
            can_ask = is_in_time and cloud.is_available()
            open_ones = [at for at, answer in enumerate(local) if can_ask and has_words(answer.text)]
            picked = [open_ones[at] for at in self.aids.router.pick([requests[at] for at in open_ones])]

        def ask(at: int) -> Answer:
            said = text_of(sentences[at].committed)
            lacked = len(missing(matches[at], said + local[at].text))
            rest = cloud.translate(
                Question(sentences[at].source, *self._pair, hints(matches[at]), said),
                (arrived_s or time.monotonic()) + deadline_s,
                lambda rest: is_alone or len(missing(matches[at], said + rest)) <= lacked,
                insist=is_alone,
            )
            if rest is None:
                return replace(local[at], is_worth_keeping=False)
            if whole and (lacking := missing(matches[at], said + rest)):
                return Answer(with_terms_added(rest, lacking), "cloud", confidence=FAULT_CONFIDENCE)
            return Answer(rest, "cloud", confidence=CLOUD_CONFIDENCE)

        with ThreadPoolExecutor(_PARALLEL_REQUESTS, "edge-cloud") as pool:
            for at, answer in zip(picked, pool.map(ask, picked), strict=True):
                answers[at] = answer
        return answers

    def _count(self, sentences: Sequence[Sentence], fresh: Sequence[Sentence], made: Sequence[Answer]) -> None:
        reports = self.aids.reports
        reports.count("characters", sum(len(sentence.source) for sentence in sentences))
        reports.count("cache_hits", sum(has_words(sentence.source) for sentence in sentences) - len(fresh))
        reports.count("cache_misses", len(fresh))
        if self.hop.is_cloud_only and (count := sum(answer.origin != "cloud" for answer in made)):
            reports.count("untranslated", count)
            reports.notify("untranslated", f"the cloud gave nothing, so {count} sentence(s) stand as they were said")

    def _remember_context(self, sentences: Sequence[Sentence]) -> None:
        """Half of it is dropped at a time, so that an LLM's cached prefix lasts for many sentences."""
        self._context += "".join(f"{sentence.source.strip()}\n" for sentence in sentences)
        while count_words(self._context) > _MAX_CONTEXT_WORDS or len(self._context) > 20 * _MAX_CONTEXT_WORDS:
            self._context = self._context[len(self._context) // 2 :].partition("\n")[2]


def _lowest(sentence: Sentence, answer: Answer) -> float:
    """The confidence of a whole translation, of which `answer` is the end."""
    return min(confidence_of(sentence.committed), answer.confidence) if sentence.committed else answer.confidence


def _doubt(sentence: Sentence, answer: Answer, matches: Sequence[Match]) -> float:
    whole = text_of(sentence.committed) + answer.text
    return doubt(sentence.source, whole, answer.probabilities, lost_terms=len(missing(matches, whole)))
