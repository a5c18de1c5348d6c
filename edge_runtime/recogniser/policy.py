"""What to commit, and where to cut the window. Times are seconds from the window's start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, dropwhile
from typing import Any

from edge_runtime.text.hypothesis import Unit, agreed_count, text_of
from edge_runtime.text.sentences import CLAUSE_END, ends_sentence
from edge_runtime.text.units import bare

Word = Unit[int]
_SLOW_STEPS = 1.6
_SLOW_WINDOW: dict[str, Any] = {"clause_cut_s": 8, "word_cut_s": 12, "keep_s": 3}
_MAX_LOOP_WORDS = 24
_MIN_S_PER_WORD = 0.09
_PAUSE_SLACK_S = 0.4  # attention marks a word's place no better than this


@dataclass(frozen=True, slots=True)
class Policy:
    step_s: float  # of new audio between updates
    sure_hold_s: float  # how far behind the audio's edge a word must lie, if the model is sure of it
    unsure_hold_s: float  # and if it is a guess
    stop_s: float  # a pause this long ends the sentence, if the model put a full stop there
    stop_probability: float  # and gave it at least this
    stall_s: float  # this much speech after the last word means that the model has stopped listening
    clause_cut_s: float  # a longer window is cut at a clause end
    word_cut_s: float  # and this one, at any word
    keep_s: float  # of audio that a cut leaves, as context
    monotonic: bool  # whether words come in the order of the audio
    least_window_s: float = 0  # a pause in a shorter one is not looked at

    def hold_s(self, probability: float) -> float:
        return self.unsure_hold_s - (self.unsure_hold_s - self.sure_hold_s) * probability

    def for_pace(self, covered_s: float) -> "Policy":
        """Updates that cover well over a step of audio are slow, and a shorter window is then worth its errors."""
        is_slow = self.monotonic and covered_s > _SLOW_STEPS * self.step_s
        return replace(self, **_SLOW_WINDOW) if is_slow else self


_TRANSCRIBING = Policy(0.25, 0.35, 2.0, 0.7, 0.6, 1.6, 12, 16, 5, monotonic=True)
_TRANSLATING = Policy(0.35, 0.4, 1.5, 0.4, 0.0, 1.5, 11, 18, 2, monotonic=False)
# Short sentences are understood better together. What a cut keeps is encoded twice.
_TRANSCRIBING_A_FILE = replace(
    _TRANSCRIBING,
    sure_hold_s=1.5,
    unsure_hold_s=3.0,
    stop_s=0.5,
    least_window_s=8,
    clause_cut_s=0,
    word_cut_s=8,
    keep_s=3,
)
# By whether Whisper translates, and by latency. A file has no latency.
POLICIES = {
    (False, "fast"): replace(_TRANSCRIBING, step_s=0.18, sure_hold_s=0.1, unsure_hold_s=1.5, stop_s=0.6),
    (False, "balanced"): _TRANSCRIBING,
    (False, "careful"): replace(_TRANSCRIBING, step_s=0.45, sure_hold_s=1.0, unsure_hold_s=3.0, stop_s=1.2),
    (False, None): _TRANSCRIBING_A_FILE,
    (True, "fast"): replace(_TRANSLATING, step_s=0.25, sure_hold_s=0.2, unsure_hold_s=0.8),
    (True, "balanced"): _TRANSLATING,
    (True, "careful"): replace(_TRANSLATING, step_s=0.6, sure_hold_s=1.5, unsure_hold_s=4.0, stop_s=0.5),
    (True, None): replace(_TRANSLATING, sure_hold_s=3.0, unsure_hold_s=5.0, stop_s=0.45),
}


def committable(previous: Sequence[Word] | None, current: Sequence[Word], edge_s: float, policy: Policy) -> int:
    """How many of `current`'s first units to commit: words that agree with `previous` and lie clear of the edge.

    Punctuation waits for the word after it, since Whisper puts a full stop wherever the audio ends.
    """
    count, agreed = 0, len(current) if previous is None else agreed_count(previous, current)
    for index, unit in enumerate(current[:agreed]):
        if unit.is_word:
            if edge_s - unit.end < policy.hold_s(unit.probability):
                break
            count = index + 1
    return count


def overdue_count(current: Sequence[Word], edge_s: float, policy: Policy) -> int:
    """One word that never settles must not hold up the rest: this goes to the last word that lies clear of the edge."""
    clear = (index for index, unit in enumerate(current) if unit.is_word and edge_s - unit.end >= policy.unsure_hold_s)
    return max(clear, default=-1) + 1


def count_before(units: Sequence[Word], time_s: float) -> int:
    """How many of the first units lie before a moment. A word whose attention strays does not decide it."""
    return best_count([0 if not unit.is_word else 1 if unit.start < time_s else -1 for unit in units])


def best_count(gains: Sequence[float]) -> int:
    """How many of the first gains have the greatest sum. Of equal sums, the longest wins."""
    totals = [0.0, *accumulate(gains)]
    return max(range(len(totals)), key=lambda count: (totals[count], count))


def after_the_same(committed: Sequence[Word], other: Sequence[Word]) -> list[Word]:
    """The part of another recogniser's text that follows the committed words; none if their end is not in it."""
    ours = [bare(unit.text) for unit in committed if unit.is_word]
    places = [index for index, unit in enumerate(other) if unit.is_word]
    blocks = SequenceMatcher(None, ours, [bare(other[at].text) for at in places], False).get_matching_blocks()[:-1]
    if not ours:
        return list(other)
    if not blocks or blocks[-1].a + blocks[-1].size < len(ours):
        return []
    rest = list(other[places[blocks[-1].b + blocks[-1].size - 1] + 1 :])
    return rest if committed[-1].is_word else list(dropwhile(lambda unit: not unit.is_word, rest))


def loop_start(units: Sequence[Word], first: int) -> int:
    """Where, from `first` on, the model begins to repeat itself without moving on through the audio.

    People repeat themselves too, but each repeat takes time.
    """
    words = [(index, bare(unit.text), unit.start) for index, unit in enumerate(units) if unit.is_word]
    texts = [text for _, text, _ in words]
    for at, (index, _, start_s) in enumerate(words):
        for size in range(1, min(at, len(words) - at, _MAX_LOOP_WORDS) + 1) if index >= first else ():
            span = size if size > 2 else 2 * size  # a word or two may be doubled in good faith: "that that"
            repeats = at >= span and texts[at - span : at] == texts[at : at + size] * (span // size)
            if repeats and start_s - words[at - span][2] < span * _MIN_S_PER_WORD:
                return index
    return len(units)


@dataclass(frozen=True, slots=True)
class Cut:
    units: int  # how many committed units leave the window
    from_s: float  # the audio is cut at the quietest moment between these two
    to_s: float


def choose_cut(
    committed: Sequence[Word], window_s: float, pauses_s: Sequence[float], lang: str, policy: Policy
) -> Cut | None:
    """The latest boundary of the best kind that the window's length calls for."""
    cuts: dict[str, Cut] = {}
    for index, unit in enumerate(committed):
        before = [word.end for word in committed[:index] if word.is_word]
        if not (before and unit.is_word):
            continue
        if policy.monotonic:
            before_s, after_s = before[-1], unit.start
        else:
            before_s, after_s = max(before), min(word.start for word in committed[index:] if word.is_word)
        near = [at_s for at_s in pauses_s if before_s - _PAUSE_SLACK_S <= at_s <= after_s + _PAUSE_SLACK_S]
        cut = Cut(index, max(min(before_s, after_s - 0.15), after_s - 0.5), after_s)
        if near and not policy.monotonic:
            cut = Cut(index, near[-1], near[-1])
        if not policy.monotonic and near and ends_sentence(text_of(committed[:index]), unit.text, lang):
            cuts["sentence"] = cut
        elif after_s <= window_s - policy.keep_s and (policy.monotonic or before_s <= after_s):
            cuts["clause" if CLAUSE_END.search(committed[index - 1].text) else "word"] = cut
    kinds = {"sentence": 0.0, "clause": policy.clause_cut_s, "word": policy.word_cut_s}
    return next((cuts[kind] for kind, length_s in kinds.items() if kind in cuts and window_s > length_s), None)
