"""Finds speech that no word covers. Whisper can pass over a sentence, or the start of one, and go on fluently."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from statistics import median

from edge_runtime.recogniser.evidence import mean_probability
from edge_runtime.recogniser.excerpt import hear_excerpt
from edge_runtime.recogniser.policy import Word
from edge_runtime.recogniser.whisper import MAX_TOKENS, Whisper
from edge_runtime.recogniser.window import Window
from edge_runtime.text.hypothesis import tokens_of
from edge_runtime.text.units import bare

_MIN_GAP_S = 1.1  # of speech from the start of one word to the start of the next; four quick words take that long
_MIN_WORDS = 3  # fewer are more often pieces of their neighbours
_MIN_PROBABILITY = 0.4
_MIN_PROBABILITY_IN_PLACE = 0.5
_NEIGHBOURS = 12
_MAX_SHARE_KNOWN = 0.6


@dataclass(frozen=True, slots=True)
class Gap:
    """Speech between two words, or between a word and an end of the audio."""

    index: int  # of the unit that follows it
    from_s: float  # the time of the word before it, or 0
    to_s: float
    ends_at_word: bool


def first_gap(
    units: Sequence[Word],
    first: int,
    voiced_s: Callable[[float, float], float],
    *,
    checked_s: float,
    end_s: float | None,
) -> Gap | None:
    """The first before a unit from `first` on, or between the last and `end_s`. Speech up to `checked_s` is known."""
    heard_s = max(0.0, checked_s)
    for index, unit in enumerate(units):
        if not unit.is_word:
            continue
        if index >= first and voiced_s(heard_s, unit.start) > _MIN_GAP_S:
            return Gap(index, heard_s, unit.start, ends_at_word=True)
        heard_s = max(heard_s, unit.end)
    if end_s is not None and voiced_s(heard_s, end_s) > _MIN_GAP_S:
        return Gap(len(units), heard_s, end_s, ends_at_word=False)
    return None


def hear_gap(whisper: Whisper, window: Window, gap: Gap, units: Sequence[Word], lang: str) -> list[Word]:
    """The words that were passed over, if any. A gap more often holds a filler, a breath or a long word."""
    from_s = window.end_of_word_s(gap.from_s) if gap.from_s else 0.0
    to_s = window.start_of_word_s(gap.to_s) if gap.ends_at_word else gap.to_s
    before, after = units[: gap.index], units[gap.index :]
    missed = missed_words(hear_excerpt(whisper, window, from_s, to_s, lang), before, after)
    prompt = whisper.vocabulary.prompt(lang, lang)
    if not missed or len(prompt + tokens_of([*units, *missed])) >= MAX_TOKENS:
        return []
    # What was heard in a scrap must hold up in the whole window too, once its first word is given.
    start = prompt + tokens_of([*before, missed[0]])
    in_place = whisper.probabilities(whisper.encode(window.levelled()), start, tokens_of(missed[1:]))
    return missed if median(in_place) >= _MIN_PROBABILITY_IN_PLACE else []


def missed_words(found: Sequence[Word], before: Sequence[Word], after: Sequence[Word]) -> list[Word]:
    """Of what was `found` when a gap was heard by itself, that which the text around the gap lacks."""
    places = [index for index, unit in enumerate(found) if unit.is_word]
    texts, earlier, later = _bare_words(found), _bare_words(before)[-_NEIGHBOURS:], _bare_words(after)[:_NEIGHBOURS]
    first = _overlap(earlier, texts)
    stop = len(texts) - _overlap(texts[first:], later)
    if stop - first < _MIN_WORDS:
        return []
    missed = list(found[places[first] : places[stop] if stop < len(places) else len(found)])
    if after and after[0].text.islower() and not missed[-1].is_word:
        missed.pop()  # Whisper ends any excerpt with a full stop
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
