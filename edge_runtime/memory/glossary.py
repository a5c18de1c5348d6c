"""Finds a glossary's terms in text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from edge_runtime.errors import InputError
from edge_runtime.languages import ENGLISH, spoken
from edge_runtime.memory.keys import folded
from edge_runtime.memory.names import (
    has_telling_capital,
    is_used_as_name,
    lemmas,
    needs_capital,
    opens_sentence,
    usual_style,
)
from edge_runtime.memory.rows import Row
from edge_runtime.text.script import in_script
from edge_runtime.text.units import UNSPACED, has_words

MAX_TERM_TOKENS = 40
# Hyphens count as spaces. Other marks are tokens, since C++ and .NET are made of them.
_TOKEN = re.compile(
    rf"(?:(?![{UNSPACED}])\w|[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]"
    r"|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff])+|[^\s\-\u2010\u2011]"
)
# "ending>what the dictionary form has in its place": plurals, and the commonest cases and particles.
_ENDINGS = {
    "en": "s> ses>s xes>x zes>z ches>ch shes>sh oes>o ies>y ves>f ves>fe ses>sis ices>ex ices>ix ora>us men>man",
    "de": "s> es> e> en> n> er> ern> nen> se> en>um en>a",
    "es": "s> es> ces>z ones>ón",
    "fr": "s> x> aux>al",
    "it": "i>o i>e e>a he>a hi>o",
    "ko": "은> 는> 이> 가> 을> 를> 의> 에> 에서> 와> 과> 도> 로> 으로> 들> 입니다>",
    "nl": "s> en>",
    "pt": "s> es> ões>ão is>l ns>m",
    "ru": "ы> и> а> у> е> ом> ов> ы>а и>а е>а у>а ой>а и>я ю>я а>о",
}
_MIN_STEM = 3
_MAX_ACRONYM = 3  # IT, US and WHO are ordinary words in lower case


@dataclass(frozen=True, slots=True)
class Term:
    source: str
    targets: tuple[str, ...]  # the first is enforced, and the others are accepted
    needs_capital: bool = False  # it is a name, and in lower case it would be an ordinary word


@dataclass(frozen=True, slots=True)
class Match:
    start: int
    stop: int
    term: Term


class TermIndex:
    """The terms of one direction. Time grows with the text, and not with the number of terms.

    With `for_phrases`, a text may begin in the middle of a sentence.
    """

    def __init__(self, terms: Iterable[Term], lang: str, *, for_phrases: bool = False) -> None:
        self._lang = spoken(lang)
        self._for_phrases = for_phrases
        self._terms: dict[str, list[Term]] = {}
        self._starts: set[str] = set()
        endings = (rule.split(">") for rule in _ENDINGS.get(spoken(lang), "s>").split())
        self._endings, self._min_stem = list(map(tuple, endings)), 1 if lang == "ko" else _MIN_STEM
        for term in terms:
            words = _TOKEN.findall(folded(term.source).removesuffix("."))
            same = self._terms.setdefault(" ".join(words), [])
            at = next((at for at, other in enumerate(same) if other.source == term.source), None)
            if at is None:
                same.append(term)
            else:
                same[at] = replace(term, targets=same[at].targets + term.targets)
            self._starts.update(" ".join(words[:count]) for count in range(1, len(words)))
        # In other languages a dictionary form is too often also a plural, as "cours" is.
        self._lemmas = lemmas(ENGLISH) if self._terms and self._lang == ENGLISH else {}

    def find(self, text: str) -> list[Match]:
        """From left to right, the longest at each place."""
        tokens = list(_TOKEN.finditer(text)) if self._terms else []
        forms = [self._forms(folded(token.group())) for token in tokens]
        matches: list[Match] = []
        for first, token in enumerate(tokens):
            if matches and token.start() < matches[-1].stop:
                continue
            best = None
            for last, keys in enumerate(self._walk(forms, first), first):
                start, stop = token.start(), tokens[last].end()
                candidates = (Match(start, stop, term) for key in keys for term in self._terms.get(key, ()))
                if fitting := [match for match in candidates if self._fits(match, text)]:
                    best = next((match for match in fitting if match.term.source == text[start:stop]), fitting[0])
            matches += [best] if best else []
        return matches

    def unfinished_from(self, text: str) -> int:
        """Where the end of `text` begins a term that later words could complete or confirm; its length if nowhere."""
        tokens = list(_TOKEN.finditer(text))[-MAX_TERM_TOKENS:] if self._terms else []
        forms = [self._forms(folded(token.group())) for token in tokens]
        for first, token in enumerate(tokens):
            steps = list(self._walk(forms, first))
            if len(steps) == len(tokens) - first and not self._starts.isdisjoint(steps[-1]):
                return token.start()
        if tokens and opens_sentence(text, tokens[-1].start()):
            terms = (term for key in forms[-1] for term in self._terms.get(key, ()))
            if any(map(self._doubts_first_word, terms)):
                return tokens[-1].start()
        return len(text)

    def _fits(self, match: Match, text: str) -> bool:
        """Whether the letter case in `text` allows the match."""
        term = match.term
        said = text[match.start : match.stop]
        if term.source.isupper() and term.source.isalpha() and len(term.source) <= _MAX_ACRONYM:
            return said[: len(term.source)].isupper()
        if not term.needs_capital:
            return True
        if has_telling_capital(text, match.start, match.stop, doubts_first_word=self._doubts_first_word(term)):
            return True
        is_kept = term.source in term.targets
        return said.istitle() and is_used_as_name(said, text, match.stop, self._lang, is_kept=is_kept)

    def _doubts_first_word(self, term: Term) -> bool:
        """Only in English can the next word clear the doubt. Elsewhere a name with a translation would be lost."""
        can_be_left_to_translator = self._lang == ENGLISH or term.source in term.targets
        return term.needs_capital and can_be_left_to_translator and not self._for_phrases

    def _forms(self, word: str) -> list[str]:
        if word.endswith("s") and self._lemmas.get(word) == word:  # "news" is no plural of "new"
            return [word]
        stems = (word.removesuffix(ending) + base for ending, base in self._endings if word.endswith(ending))
        return [word, *(stem for stem in stems if len(stem) >= self._min_stem)]

    def _walk(self, forms: Sequence[Sequence[str]], first: int) -> Iterator[list[str]]:
        """For each token from `first` on, the keys that the tokens so far could be."""
        keys = list(forms[first])
        for at in range(first + 1, len(forms) + 1):
            yield keys
            keys = [f"{key} {form}" for key in keys if key in self._starts and at < len(forms) for form in forms[at]]
            if not keys:
                return


class Glossary:
    """`langs` are the source and the targets. A language on the way between them carries the source's term."""

    def __init__(self, rows: Iterable[Row], langs: Sequence[str]) -> None:
        self._rows, self._langs = list(rows), langs
        self._indexes: dict[tuple[str, str | None], TermIndex] = {}
        for row in self._rows:
            for text in row.texts.values():
                if not has_words(text):
                    raise InputError(f"{row.where}: {text!r} has no letter or digit")
                if len(text) > MAX_TERM_TOKENS and len(_TOKEN.findall(text)) > MAX_TERM_TOKENS:
                    raise InputError(
                        f"{row.where}: a term has over {MAX_TERM_TOKENS} words; it belongs in a phrasebook"
                    )

    def spellings(self, lang: str) -> list[str]:
        """All that may be said or written in this language."""
        return [text for row in self._rows for text in self._wordings(row, lang)]

    def terms(self, source: str, target: str) -> TermIndex:
        if (source, target) not in self._indexes:
            translated = ((row, targets[0]) for row in self._rows if (targets := self._wordings(row, target)))
            entries = [
                (row, text, translation) for row, translation in translated for text in self._wordings(row, source)
            ]
            self._indexes[source, target] = TermIndex(self._terms(entries, source), source)
        return self._indexes[source, target]

    def respelled(self, text: str, lang: str) -> str:
        """`text` with each term written as it is to be pronounced."""
        if (lang, None) not in self._indexes:
            entries = [
                (row, written[0], sound)
                for row in self._rows
                for own, sound in row.pronunciations.items()
                if (written := self._wordings(row, lang)) and (spoken(own) == spoken(lang) or _is_the_same(row))
            ]
            self._indexes[lang, None] = TermIndex(self._terms(entries, lang), lang, for_phrases=True)
        for match in reversed(self._indexes[lang, None].find(text)):
            said, source = text[match.start : match.stop], match.term.source
            ending = said[len(source) :] if folded(said).startswith(folded(source)) else ""
            text = text[: match.start] + match.term.targets[0] + ending + text[match.stop :]
        return text

    def _terms(self, entries: Sequence[tuple[Row, str, str]], lang: str) -> Iterator[Term]:
        """Each entry is a row, one of its wordings in `lang`, and what is to take that wording's place."""
        own_texts = ((row, row.texts[own]) for row in self._rows if (own := row.language_for(lang)))
        usual = usual_style(text for row, text in own_texts if not _is_kept(row, text))
        for row, text, replacement in entries:
            is_name = needs_capital(text, replacement, spoken(lang), usual=usual, is_kept=_is_kept(row, text))
            yield Term(text, (replacement,), is_name)

    def _wordings(self, row: Row, lang: str) -> list[str]:
        own = self._kept_language(row) if row.keep else row.language_for(lang)
        if own is None and lang not in self._langs:
            own = row.language_for(self._langs[0])
        if own is None:
            return []
        wordings = [row.texts[own], *row.aliases.get(own, ())]
        return wordings if own == lang else [in_script(text, lang) for text in wordings]

    def _kept_language(self, row: Row) -> str:
        """The first column in a language of the run, or else the first."""
        return next((own for own in row.texts if own in self._langs), next(iter(row.texts)))


def _is_kept(row: Row, text: str) -> bool:
    """Whether `text` stays the same in another language, as names do."""
    return row.keep or list(row.texts.values()).count(text) > 1


def _is_the_same(row: Row) -> bool:
    return row.keep or len(set(row.texts.values())) == 1
