"""Makes any translator keep a glossary's terms and the source's amounts.

A model's own wording is kept if it has them. Otherwise they are put into the source for it to copy. An amount that
still comes out wrong is overwritten. What is still left out is forced into the target, where the model looked at it.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import accumulate

from edge_runtime.amounts.amount import ROUND_NUMBERS, Amount
from edge_runtime.memory.glossary import Match
from edge_runtime.memory.literals import AmountMatch
from edge_runtime.text.hypothesis import Unit, shared_length, text_of, tokens_of
from edge_runtime.text.units import bare, count_words, is_unspaced, separator
from edge_runtime.translator.engine import CUT, Request, Translator, Word, is_cut
from edge_runtime.translator.runaway import without_runaway
from edge_runtime.translator.terms import (
    compare_amounts,
    hints,
    missing,
    pattern_of,
    substituted,
    unseen,
    with_terms_added,
)

_MAX_FORCED_TERMS = 8  # each costs a pass of the model
_MAX_EASY_NUMBER = 20
_NEXT_WORD = re.compile(r"[ -]([^\W\d_]+)")
_MIN_LIKENESS = 0.7
_MAX_LINKER_LETTERS = 2
_MAX_MISTAKEN_SLIGHT = 100  # a larger number is no mistake for a small one, but another amount


@dataclass(frozen=True, slots=True)
class Imposed(Unit[str]):
    """Words that the model did not choose, so that the sentence may not fit around them."""


@dataclass(frozen=True, slots=True)
class Task:
    request: Request
    committed: Sequence[Word]  # the words of the request's prefix
    matches: Sequence[Match]  # the terms and amounts in the request's text

    def whole(self, units: Sequence[Word]) -> str:
        return text_of([*self.committed, *units])


class Enforcer:
    def __init__(self, translator: Translator, source: str, target: str) -> None:
        self._translator, self._source, self._target = translator, source, target

    def translate(self, tasks: Sequence[Task], *, whole: bool) -> list[list[Word]]:
        """What follows each task's committed words. Unless `whole`, a term that has no place yet is left out."""
        tasks = [
            replace(task, request=replace(task.request, terms=tuple(hints(task.matches).items()))) for task in tasks
        ]
        requests = [_with_terms_in_source(task, _long_numbers_in_digits(task)) for task in tasks]
        results = self._ask(requests, tasks, aligned=not whole)

        retries = {at: retry for at, task in enumerate(tasks) if (retry := _retry(task, results[at]))}
        retried = self._ask(list(retries.values()), [tasks[at] for at in retries], aligned=True)
        for (at, retry), units in zip(retries.items(), retried, strict=True):
            task = tasks[at]
            if missing(task.matches, task.whole(results[at])) or _faults(task, units) < _faults(task, results[at]):
                results[at] = self._imposed(task, retry, units, whole=whole)
            else:  # nothing was missing for sure, and the second try did no better
                results[at] = self._overwritten(task, results[at])

        return [self._joined(task, units) for task, units in zip(tasks, results, strict=True)]

    def unit(self, text: str, start: float, end: float, probability: float = 1.0) -> Word:
        return Unit(text, self._tokens(text), start, end, probability)

    def _tokens(self, text: str) -> tuple[str, ...]:
        return tuple(self._translator.target_tokens(text))

    def _ask(self, requests: Sequence[Request], tasks: Sequence[Task], *, aligned: bool) -> list[list[Word]]:
        """Each request is its task's, but for terms that were put into the text. Positions are in the task's text."""
        results = self._translator.translate(requests, self._source, self._target, aligned=aligned) if requests else []
        return [
            _moved(without_runaway(request.text, task.committed, units), request.text, task.request.text)
            for request, task, units in zip(requests, tasks, results, strict=True)
        ]

    def _imposed(self, task: Task, retry: Request, units: list[Word], *, whole: bool) -> list[Word]:
        """`units`, with whatever they still lack."""
        units = self._overwritten(task, units)
        for match in task.matches:
            forced_count = sum(isinstance(unit, Imposed) for unit in units)
            if forced_count < _MAX_FORCED_TERMS and match in missing(task.matches, task.whole(units)):
                units = self._overwritten(task, self._forced(task, retry, units, match))
        if whole and (left := missing(task.matches, task.whole(units))):
            text = with_terms_added(text_of(units), left)
            added = Imposed(text, self._tokens(text), 0, 0, 0)
            return [added, CUT] if is_cut(units) else [added]
        return units

    def _overwritten(self, task: Task, units: list[Word]) -> list[Word]:
        """Each amount that is not seen takes the place of one that the source does not have."""
        offset = len(text_of(task.committed))
        for match in unseen(task.matches, task.whole(units)):
            if not isinstance(match, AmountMatch):
                continue
            strays = compare_amounts(task.matches, task.whole(units)).strays
            strays = [stray for stray in strays if stray.start >= offset and _could_stand_for(stray, match)]
            if not strays:
                continue
            # One with the same number or unit is the likeliest, and then the first.
            stray = min(strays, key=lambda s: (s.figure != match.amount.figure, s.units != match.amount.units))
            start, stop = _with_neighbours(stray, strays, task.whole(units))
            if match.amount.units and not stray.units:
                stop = _after_misspelt_unit(task.whole(units), stop, match)
            units = self._merged(units, start - offset, stop - offset, match.term.targets[0], Imposed)
        return self._without_splinters(task, units)

    def _without_splinters(self, task: Task, units: list[Word]) -> list[Word]:
        """Drops stray digits that touch a right amount, as in "4 4272"."""
        whole, offset = task.whole(units), len(text_of(task.committed))
        comparison = compare_amounts(task.matches, whole)
        strays = [stray for stray in comparison.strays if stray.digits and not stray.units and stray.start >= offset]
        limit = len(whole)  # from right to left, so that places stay true
        for found in sorted(comparison.kept.values(), key=lambda amount: -amount.start):
            start, stop = _with_neighbours(found, [stray for stray in strays if stray.stop <= limit], whole)
            if found.digits and start >= offset and (start, stop) != (found.start, found.stop):
                units = self._merged(units, start - offset, stop - offset, whole[found.start : found.stop], Imposed)
                limit = start
        return units

    def _forced(self, task: Task, request: Request, units: list[Word], match: Match) -> list[Word]:
        first, last = _words_before(task, match.start), _words_before(task, match.stop)
        term = match.term.targets[0]
        # An amount that is right must not give way.
        units = self._joined_amounts(task, units)
        kept = compare_amounts(task.matches, task.whole(units)).kept.values()
        offset = len(text_of(task.committed))
        taken = {at for amount in kept for at in _covering(units, amount.start - offset, amount.stop - offset)}
        words = [at for at, unit in enumerate(units) if unit.is_word and at not in taken]
        if not words:
            return units
        # Of the words that looked at the term, the one most like it gives way.
        near = [at for at in words if units[at].end > first and units[at].start <= last]
        at = max(near, key=lambda at: shared_length(units[at].text.strip().casefold(), term.casefold()), default=None)
        at = min(words, key=lambda at: abs(units[at].end - last)) if at is None else at
        text = separator(task.whole(units[:at]) or ".", term) + term
        head = [*units[:at], Imposed(text, self._tokens(text), first + 1, last, 1.0)]
        request = replace(request, prefix=(*request.prefix, *tokens_of(head)))
        (rest,) = self._ask([request], [replace(task, committed=[*task.committed, *head])], aligned=True)
        if rest and rest[0].is_word and not rest[0].text[0].isspace() and not is_unspaced(rest[0].text[0]):
            rest = rest[1:]  # it went on with the word, which would spoil the term
        return head + rest

    def _joined(self, task: Task, units: list[Word]) -> list[Word]:
        """Each term and amount as one unit, so that no commit splits it. Terms are spelt as in the glossary."""
        for term in dict.fromkeys(match.term for match in task.matches if not isinstance(match, AmountMatch)):
            for found in reversed(list(pattern_of(term).finditer(text_of(units)))):
                said = found.group()
                is_right = any(said in (target, target[0].upper() + target[1:]) for target in term.targets)
                is_right |= bare(said) not in map(bare, term.targets)  # inflected
                units = self._merged(units, *found.span(), said if is_right else term.targets[0])
        return self._joined_amounts(task, units)

    def _joined_amounts(self, task: Task, units: list[Word]) -> list[Word]:
        """An amount rests on the whole of its source, wherever the model looked. A stray one rests on nothing said."""
        whole, offset = task.whole(units), len(text_of(task.committed))
        comparison = compare_amounts(task.matches, whole)
        ends = dict.fromkeys(comparison.strays, math.inf)
        for wanted, found in comparison.kept.items():
            if not wanted.is_loose:
                ends[found] = _words_before(task, wanted.stop)
        for found in sorted(ends, key=lambda amount: -amount.start):
            if found.start < offset:
                continue
            wording = whole[found.start : found.stop]
            if found.is_time and whole[: found.start][-1:].isalpha():  # a model can lose the space in "um 0:30"
                wording = separator(whole[: found.start], wording) + wording
            units = self._merged(units, found.start - offset, found.stop - offset, wording)
            at = _covering(units, found.start - offset, found.stop - offset)[0]
            units[at] = replace(units[at], end=max(ends[found], units[at].end))
        return units

    def _merged(self, units: list[Word], start: int, stop: int, wording: str, kind: type[Word] = Unit) -> list[Word]:
        """The units that hold these characters of their text become one, with `wording` in place of the characters."""
        inside = _covering(units, start, stop)
        before, parts, after = units[: inside[0]], units[inside[0] : inside[-1] + 1], units[inside[-1] + 1 :]
        offset, said = len(text_of(before)), text_of(parts)
        text = said[: start - offset] + wording + said[stop - offset :]
        tokens = tuple(tokens_of(parts)) if text == said else self._tokens(text)
        if any(isinstance(part, Imposed) for part in parts):
            kind = Imposed
        merged = kind(text, tokens, min(part.start for part in parts), max(part.end for part in parts), 1.0)
        return [*before, merged, *after]


def _long_numbers_in_digits(task: Task) -> list[Match]:
    """Models misspell such numbers so often that they get the digits from the start."""
    amounts = [match for match in task.matches if isinstance(match, AmountMatch)]
    long = [m for m in amounts if abs(m.amount.figure) > _MAX_EASY_NUMBER and m.amount.figure not in ROUND_NUMBERS]
    return [digits for match in long if (digits := match.in_digits())]


def _retry(task: Task, units: Sequence[Word]) -> Request | None:
    """The request with what went wrong put into its source, or None if nothing did."""
    whole = task.whole(units)
    wrong = unseen(task.matches, whole)
    if not wrong and any(stray.digits or stray.is_time for stray in compare_amounts(task.matches, whole).strays):
        wrong = [match for match in task.matches if isinstance(match, AmountMatch) and not match.is_slight]
    if not wrong:
        return None
    # For a slight amount, digits are help enough. A model may mistake a unit in another language.
    changes = [(m.in_digits() or m) if isinstance(m, AmountMatch) and m.is_slight else m for m in wrong]
    changes += [n for n in _long_numbers_in_digits(task) if not any(m.start <= n.start < m.stop for m in wrong)]
    return replace(_with_terms_in_source(task, changes), draft=())


def _faults(task: Task, units: Sequence[Word]) -> tuple[int, int, int]:
    """How much is wrong, the gravest kind first."""
    whole = task.whole(units)
    strays = compare_amounts(task.matches, whole).strays
    return len(missing(task.matches, whole)), len(unseen(task.matches, whole)), len(strays)


def _with_terms_in_source(task: Task, matches: Sequence[Match]) -> Request:
    in_order = sorted(matches, key=lambda match: match.start)
    return replace(task.request, text=substituted(task.request.text, in_order))


def _could_stand_for(stray: Amount, match: AmountMatch) -> bool:
    if not match.is_slight:
        return True
    return not (stray.is_time or stray.is_scaled) and stray.value < _MAX_MISTAKEN_SLIGHT


def _with_neighbours(stray: Amount, strays: Sequence[Amount], text: str) -> tuple[int, int]:
    """The span of a stray and of those that touch it: a model can break one number into several."""
    start, stop = stray.start, stray.stop
    for other in strays:
        if other.start >= stop and text[stop : other.start] in ("", " "):
            stop = other.stop
    for other in reversed(strays):
        if other.stop <= start and text[other.stop : start] in ("", " "):
            start = other.start
    return start, stop


def _after_misspelt_unit(text: str, start: int, match: Match) -> int:
    """Where the words from `start` end that are the amount's unit, misspelt or untranslated."""
    names = f"{match.term.source} {match.term.targets[0]}".lower().split()
    at = stop = start
    while word := _NEXT_WORD.match(text, at):
        if not get_close_matches(word[1].lower(), names, cutoff=_MIN_LIKENESS):
            break
        at = word.end()
        if len(word[1]) > _MAX_LINKER_LETTERS:  # "de" goes only with a unit that follows it
            stop = at
    return stop


def _words_before(task: Task, character: int) -> float:
    return count_words(task.request.text[:character])


def _covering(units: Sequence[Word], start: int, stop: int) -> list[int]:
    """The indices of the units that hold these characters of their text."""
    ends = accumulate(len(unit.text) for unit in units)
    return [at for at, end in enumerate(ends) if end > start and end - len(units[at].text) < stop]


def _moved(units: Sequence[Word], from_text: str, to_text: str) -> list[Word]:
    """Positions in the source with the terms put in, as positions in the source that was said."""
    if from_text == to_text:
        return list(units)
    scale = count_words(to_text) / (count_words(from_text) or 1)
    return [replace(unit, start=unit.start * scale, end=unit.end * scale) for unit in units]
