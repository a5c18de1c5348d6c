"""Finds a glossary's terms in text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from edge_runtime.errors import InputError
from edge_runtime.languages import spoken
from edge_runtime.memory.keys import folded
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


@dataclass(frozen=True, slots=True)
class Match:
    start: int
    stop: int
    term: Term


class TermIndex:
    """The terms of one direction. Time grows with the text, and not with the number of terms."""

    def __init__(self, terms: Iterable[Term], lang: str) -> None:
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
                said = text[token.start() : tokens[last].end()]
                fitting = [term for key in keys for term in self._terms.get(key, ()) if _fits(term.source, said)]
                if fitting:
                    term = next((term for term in fitting if term.source == said), fitting[0])
                    best = Match(token.start(), tokens[last].end(), term)
            matches += [best] if best else []
        return matches

    def unfinished_from(self, text: str) -> int:
        """Where the end of `text` begins a term that later words could complete; its length if nowhere."""
        tokens = list(_TOKEN.finditer(text))[-MAX_TERM_TOKENS:] if self._starts else []
        forms = [self._forms(folded(token.group())) for token in tokens]
        for first, token in enumerate(tokens):
            steps = list(self._walk(forms, first))
            if len(steps) == len(tokens) - first and not self._starts.isdisjoint(steps[-1]):
                return token.start()
        return len(text)

    def _forms(self, word: str) -> list[str]:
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


def _fits(term: str, said: str) -> bool:
    return not (term.isupper() and len(term) <= _MAX_ACRONYM and term.isalpha()) or said[: len(term)].isupper()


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
            pairs = ((self._wordings(row, source), self._wordings(row, target)) for row in self._rows)
            terms = (Term(text, (targets[0],)) for sources, targets in pairs if targets for text in sources)
            self._indexes[source, target] = TermIndex(terms, source)
        return self._indexes[source, target]

    def respelled(self, text: str, lang: str) -> str:
        """`text` with each term written as it is to be pronounced."""
        if (lang, None) not in self._indexes:
            terms = (
                Term(written[0], (sound,))
                for row in self._rows
                for own, sound in row.pronunciations.items()
                if (written := self._wordings(row, lang)) and (spoken(own) == spoken(lang) or _is_the_same(row))
            )
            self._indexes[lang, None] = TermIndex(terms, lang)
        for match in reversed(self._indexes[lang, None].find(text)):
            said, source = text[match.start : match.stop], match.term.source
            ending = said[len(source) :] if folded(said).startswith(folded(source)) else ""
            text = text[: match.start] + match.term.targets[0] + ending + text[match.stop :]
        return text

    def _wordings(self, row: Row, lang: str) -> list[str]:
        own = next(iter(row.texts)) if row.keep else row.language_for(lang)
        if own is None and lang not in self._langs:
            own = row.language_for(self._langs[0])
        if own is None:
            return []
        wordings = [row.texts[own], *row.aliases.get(own, ())]
        return wordings if own == lang else [in_script(text, lang) for text in wordings]


def _is_the_same(row: Row) -> bool:
    return row.keep or len(set(row.texts.values())) == 1
