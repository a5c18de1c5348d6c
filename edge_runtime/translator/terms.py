"""Makes any translator use a glossary's target terms.

A model's own wording is kept if it has the terms. Otherwise the terms are put into the source for it to copy; and a
term that it still leaves out is forced into the target, where the model looked at the source term.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from edge_runtime.memory.glossary import Match, Term
from edge_runtime.text.hypothesis import Unit, shared_length, text_of, tokens_of
from edge_runtime.text.units import UNSPACED, bare, count_words, is_unspaced, separator
from edge_runtime.translator.engine import CUT, Request, Translator, Word, is_cut
from edge_runtime.translator.runaway import without_runaway

_LETTER = rf"(?:(?![{UNSPACED}])[^\W_])"
_MAX_ENDING_LETTERS = 2  # a term may be inflected
_MAX_FORCED_TERMS = 8  # each costs a pass of the model
_FINAL_MARKS = re.compile(r"(?<!\W)\W*$")


@lru_cache(1024)
def _pattern(term: Term) -> re.Pattern[str]:
    first, inflection = term.targets[0], rf"[^\W\d_]{{0,{_MAX_ENDING_LETTERS}}}"
    words = (map(re.escape, re.split(r"[\s-]+", target)) for target in term.targets)
    forms = "|".join(map(r"(?:[^\W\d_]?[\s-])?".join, words))
    # A long noun may also begin a compound, as Gold does in Goldmedaille.
    ending = "s?" if len(first) <= 3 else r"[^\W\d_]*" if first.istitle() else inflection
    start = "" if is_unspaced(first[0]) else f"(?<!{_LETTER})"
    end = "" if is_unspaced(first[-1]) else f"(?={ending}(?!{_LETTER}))"
    return re.compile(f"{start}(?:{forms}){end}", re.IGNORECASE)


def missing(matches: Sequence[Match], translation: str) -> list[Match]:
    return [match for match in matches if not _pattern(match.term).search(translation)]


def with_terms_added(translation: str, matches: Sequence[Match]) -> str:
    """The last resort, for text that no model here can rewrite: the terms that it lacks follow it in brackets."""
    terms = dict.fromkeys(match.term.targets[0] for match in missing(matches, translation))
    marks = _FINAL_MARKS.search(translation)
    end = marks.start() if marks else len(translation)
    return f"{translation[:end]} ({', '.join(terms)}){translation[end:]}" if terms else translation


def substituted(text: str, matches: Sequence[Match]) -> str:
    for match in reversed(matches):
        before, term, after = text[: match.start], match.term.targets[0], text[match.stop :]
        # Where only one side is written with spaces, the term needs them.
        pad = " " * (is_unspaced(text[match.start]) and not is_unspaced(term[0]))
        text = before + pad + term + pad + after
    return text


class Enforcer:
    def __init__(self, translator: Translator, source: str, target: str) -> None:
        self._translator, self._source, self._target = translator, source, target

    def translate(
        self,
        requests: Sequence[Request],
        committed: Sequence[Sequence[Word]],
        matches: Sequence[Sequence[Match]],
        *,
        aligned: bool,
        whole: bool,
    ) -> list[list[Word]]:
        """What follows each request's committed words. Unless `whole`, a term that has no place yet is left out."""
        requests = [
            replace(request, terms=tuple(dict.fromkeys((m.term.source, m.term.targets[0]) for m in found)))
            for request, found in zip(requests, matches, strict=True)
        ]
        results = self._ask(requests, committed, aligned)
        lacking = {
            at: lacks
            for at, units in enumerate(results)
            if (lacks := missing(matches[at], text_of([*committed[at], *units])))
        }
        retries = [
            replace(requests[at], text=substituted(requests[at].text, lacks), draft=()) for at, lacks in lacking.items()
        ]
        retried = self._ask(retries, [committed[at] for at in lacking], aligned=True)
        for at, retry, units in zip(lacking, retries, retried, strict=True):
            units = _moved(units, retry.text, requests[at].text)
            for match in lacking[at][:_MAX_FORCED_TERMS]:
                if missing([match], text_of([*committed[at], *units])):
                    units = self._force(requests[at], retry, committed[at], units, match)
            if whole and (left := missing(matches[at], text_of([*committed[at], *units]))):
                added = self.unit(with_terms_added(text_of(units), left), 0, 0, 0)
                units = [added, CUT] if is_cut(units) else [added]
            results[at] = units
        return [self._joined(units, found) if found else units for units, found in zip(results, matches, strict=True)]

    def unit(self, text: str, start: float, end: float, probability: float = 1.0) -> Word:
        return Unit(text, tuple(self._translator.target_tokens(text)), start, end, probability)

    def _ask(self, requests: Sequence[Request], committed: Sequence[Sequence[Word]], aligned: bool) -> list[list[Word]]:
        results = self._translator.translate(requests, self._source, self._target, aligned=aligned) if requests else []
        return [
            without_runaway(request.text, before, units)
            for request, before, units in zip(requests, committed, results, strict=True)
        ]

    def _force(
        self, original: Request, request: Request, committed: Sequence[Word], units: list[Word], match: Match
    ) -> list[Word]:
        first, last = count_words(original.text[: match.start]), count_words(original.text[: match.stop])
        term = match.term.targets[0]
        words = [at for at, unit in enumerate(units) if unit.is_word]
        if not words:
            return units
        # Of the words that looked at the term, the one most like it gives way.
        near = [at for at in words if units[at].end > first and units[at].start <= last]
        at = max(near, key=lambda at: shared_length(units[at].text.strip().casefold(), term.casefold()), default=None)
        at = min(words, key=lambda at: abs(units[at].end - last)) if at is None else at
        forced = self.unit(separator(text_of([*committed, *units[:at]]) or ".", term) + term, first + 1, last)
        head = [*units[:at], forced]
        prefix = (*request.prefix, *tokens_of(head))
        (rest,) = self._ask([replace(request, prefix=prefix)], [[*committed, *head]], aligned=True)
        if rest and rest[0].is_word and not rest[0].text[0].isspace() and not is_unspaced(rest[0].text[0]):
            rest = rest[1:]  # it went on with the word, which would spoil the term
        return head + _moved(rest, request.text, original.text)

    def _joined(self, units: list[Word], matches: Sequence[Match]) -> list[Word]:
        """Each term as one unit, so that no commit splits it, and spelt as in the glossary."""
        for term in dict.fromkeys(match.term for match in matches):
            for found in reversed(list(_pattern(term).finditer(text_of(units)))):
                ends = list(accumulate(len(unit.text) for unit in units))
                inside = [
                    at for at, end in enumerate(ends) if end > found.start() and end - len(units[at].text) < found.end()
                ]
                parts, offset = units[inside[0] : inside[-1] + 1], ends[inside[0]] - len(units[inside[0]].text)
                said, text = found.group(), text_of(parts)
                is_right = any(said in (target, target[0].upper() + target[1:]) for target in term.targets)
                is_right |= bare(said) not in map(bare, term.targets)  # inflected
                right = said if is_right else term.targets[0]
                text = text[: found.start() - offset] + right + text[found.end() - offset :]
                tokens = tuple(tokens_of(parts) if is_right else self._translator.target_tokens(text))
                start, end = min(part.start for part in parts), max(part.end for part in parts)
                units = [*units[: inside[0]], Unit(text, tokens, start, end, 1.0), *units[inside[-1] + 1 :]]
        return units


def _moved(units: Sequence[Word], from_text: str, to_text: str) -> list[Word]:
    """Positions in the source with the terms put in, as positions in the source that was said."""
    scale = count_words(to_text) / (count_words(from_text) or 1)
    return [replace(unit, start=unit.start * scale, end=unit.end * scale) for unit in units]
