"""Finds speech that no word covers. Whisper can pass over a sentence, or the start of one, and go on fluently."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from edge_runtime.recogniser.evidence import mean_probability
from edge_runtime.recogniser.policy import Word
from edge_runtime.text.units import bare

_MIN_GAP_S = 1.1  # of speech from the start of one word to the start of the next; four quick words take that long
_MIN_WORDS = 3  # fewer are more often pieces of their neighbours
_MIN_PROBABILITY = 0.4
_NEIGHBOURS = 12
_MAX_SHARE_KNOWN = 0.6


@dataclass(frozen=True, slots=True)
class Gap:
    index: int  # of the unit that follows it
    after_s: float | None  # the time of the word before it, if there is one
    before_s: float | None  # and of the word after it


def first_gap(
    units: Sequence[Word], first: int, voiced_s: Callable[[float, float], float], *, checked_s: float, end_s: float | None
) -> Gap | None:
    """The first before a unit from `first` on, or between the last and `end_s`. Speech up to `checked_s` is known."""
    heard_s = None
    for index, unit in enumerate(units):
        if not unit.is_word:
            continue
        if index >= first and voiced_s(max(checked_s, heard_s or 0.0), unit.start) > _MIN_GAP_S:
            return Gap(index, heard_s, unit.start)
        heard_s = max(heard_s or 0.0, unit.end)
    if end_s is not None and voiced_s(max(checked_s, heard_s or 0.0), end_s) > _MIN_GAP_S:
        return Gap(len(units), heard_s, None)
    return None


def missed_words(found: Sequence[Word], before: Sequence[Word], after: Sequence[Word]) -> list[Word]:
    """Of what was `found` when a gap was heard by itself, that which the text around the gap lacks."""
    places = [index for index, unit in enumerate(found) if unit.is_word]
    texts, earlier, later = _bare_words(found), _bare_words(before)[-_NEIGHBOURS:], _bare_words(after)[:_NEIGHBOURS]
    first = _overlap(earlier, texts)
    stop = len(texts) - _overlap(texts[first:], later)
    if stop - first < _MIN_WORDS:
        return []
    missed = list(found[places[first] : places[stop] if stop < len(places) else len(found)])
    # If the text has these words already, it was only their times that were wrong.
    own = "".join(texts[first:stop])
    blocks = SequenceMatcher(None, own, "".join(earlier + later), False).get_matching_blocks()
    known = sum(block.size for block in blocks if block.size >= len(own) / 4)
    is_new = known < _MAX_SHARE_KNOWN * len(own)
    return missed if is_new and mean_probability(missed) >= _MIN_PROBABILITY else []


def _bare_words(units: Sequence[Word]) -> list[str]:
    return [bare(unit.text) for unit in units if unit.is_word]


def _overlap(one: Sequence[str], other: Sequence[str]) -> int:
    """How many words end `one` and also begin `other`."""
    sizes = range(1, min(len(one), len(other)) + 1)
    return max((size for size in sizes if one[-size:] == other[:size]), default=0)
