"""Makes the recogniser readier to write a glossary's terms.

A bonus proposes a term. It stands only if it sounds like what the model writes there without the bonus.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

import numpy as np

from edge_runtime.recogniser.evidence import mean_probability
from edge_runtime.text.hypothesis import Unit, by_unit, text_of, tokens_of
from edge_runtime.text.units import bare, is_unspaced, script_of

# Added to log-probabilities. A term is easy to go on with once begun, and harder to begin, so that it is not invented.
_BEGIN_BONUS, _GO_ON_BONUS = 2.5, 6.0
_FEW_TERMS = 100  # more than this and each is less likely to be said, so the bonuses shrink
_SHRINK_PER_TENFOLD = 0.27
_MAX_TOKENS = 24
_CACHED_NODES = 4096
_MIN_NAME_LETTERS, _MAX_NAMES, _ALIKE = 6, 2000, 0.82  # among more names, something is always alike
_GROPING_TOKENS, _GROPING_PROBABILITY = 3, 0.5
_SAME_SOUND = str.maketrans("ycqzw", "ikksv", "h")
_SOUNDS_ALIKE = 0.65
_SAME_SYLLABLES = 0.85  # any two Chinese words share letters of pinyin, and a misheard one is nearly a homophone
# Less will do where the model only guessed at its own words, and found the term's plausible too.
_SOUNDS_A_LITTLE_ALIKE = 0.4
_PLAUSIBLE_PROBABILITY = 0.02


def _sound(text: str) -> str:
    """A rough spelling of the sound, for comparing two texts."""
    if script_of(text) == "CJK":
        from pypinyin import lazy_pinyin

        text = "".join(lazy_pinyin(text))
    return bare(text).replace("ph", "f").translate(_SAME_SOUND)


def _may_replace(term: Sequence[Unit[int]], plain: Sequence[Unit[int]], lang: str) -> bool:
    """Whether a term's words may stand where the model by itself wrote `plain`."""
    written, heard = text_of(term), text_of(plain)
    if bare(written) == bare(heard):  # a word with a token of its own is an ordinary one, such as "aids" or "will"
        return not (heard.islower() and len(tokens_of(plain)) == 1)
    is_guess = min(unit.probability for unit in plain) < _GROPING_PROBABILITY
    if lang == "ja":  # the characters do not tell the sound
        return is_guess
    is_close_call = is_guess and min(unit.probability for unit in term) >= _PLAUSIBLE_PROBABILITY
    likeness = SequenceMatcher(None, _sound(written), _sound(heard)).ratio()
    if script_of(written) == "CJK":
        return likeness >= _SAME_SYLLABLES
    return likeness >= (_SOUNDS_A_LITTLE_ALIKE if is_close_call else _SOUNDS_ALIKE)


class TermTree:
    """A prefix tree over tokens, kept as a sorted list: a node is the stretch of terms that begin with its path."""

    def __init__(self, terms: Iterable[str], encode: Callable[[str], list[int]]) -> None:
        terms = set(terms)
        forms = {form for term in terms for form in (term, term[0].upper() + term[1:])}
        spaced = (form if is_unspaced(form[0]) else f" {form}" for form in forms)
        self._paths = sorted(tuple(encode(form)[:_MAX_TOKENS]) for form in spaced)
        self._scale = max(0.1, 1 - _SHRINK_PER_TENFOLD * math.log10(max(1.0, len(terms) / _FEW_TERMS)))
        self._children = lru_cache(_CACHED_NODES)(self._find_children)
        self._encode = encode
        self._endings = [token for ending in ("s", "'s") for token in encode(ending)]
        _sound(max(terms, default=""))  # loads the readings of Chinese, if need be, before speech waits for them
        names = [term for term in terms if term[0].isupper() and term.isalpha() and len(term) >= _MIN_NAME_LETTERS]
        self._names = {_sound(name): name for name in sorted(names)} if len(names) <= _MAX_NAMES else {}
        self._name_like = lru_cache(_CACHED_NODES)(lambda word: get_close_matches(_sound(word), self._names, 1, _ALIKE))

    def respelt(self, word: Unit[int]) -> Unit[int]:
        """A name that is spelt unlike its sound is out of the bonuses' reach. The model then gropes for a spelling."""
        is_groping = len(word.tokens) >= _GROPING_TOKENS and word.probability < _GROPING_PROBABILITY
        if not (is_groping and word.text[1:].isalpha() and (like := self._name_like(word.text.strip()))):
            return word
        text = f" {self._names[like[0]]}"
        return word if word.text.startswith(text) else replace(word, text=text, tokens=tuple(self._encode(text)))

    def vetted(
        self, before: Sequence[Unit[int]], leaning: Sequence[Unit[int]], plain: Sequence[Unit[int]], lang: str
    ) -> list[Unit[int]]:
        """`plain`, with those terms of `leaning` that sound like it. Both follow `before`, with and without bonuses."""
        in_term = self._in_term([*before, *leaning])[len(before) :]
        matcher = SequenceMatcher(None, [unit.text for unit in leaning], [unit.text for unit in plain], False)
        units: list[Unit[int]] = []
        for _, first, stop, plain_first, plain_stop in matcher.get_opcodes():
            proposed, heard = leaning[first:stop], plain[plain_first:plain_stop]
            if not heard:  # without the bonuses, the model passed over this or stopped before it
                is_taken = not all(in_term[first:stop]) and mean_probability(proposed) >= _GROPING_PROBABILITY
            else:
                is_taken = any(in_term[first:stop]) and _may_replace(proposed, heard, lang)
            units += proposed if is_taken else heard
        return units

    def _in_term(self, units: Sequence[Unit[int]]) -> list[bool]:
        """For each unit, whether it is part of a whole term, or of one that the end of the text may have cut off."""
        tokens = tokens_of(units)
        is_covered = np.zeros(len(tokens), bool)
        for first in range(len(tokens)):
            for stop in range(first + 1, len(tokens) + 1):
                path = tuple(tokens[first:stop])
                at = bisect_left(self._paths, path)
                if at == len(self._paths) or self._paths[at][: len(path)] != path:
                    break
                is_covered[first:stop] |= self._paths[at] == path or stop == len(tokens)
        is_covered[1:] |= is_covered[:-1] & np.isin(tokens[1:], self._endings)
        return [all(own) for own in by_unit(units, is_covered.tolist())]

    def boosted(self, scores: np.ndarray, tokens: Sequence[int]) -> np.ndarray:
        """`scores` for the token after `tokens`, raised for those that begin a term or go on with one."""
        raised = scores.copy()
        for depth in range(min(len(tokens), _MAX_TOKENS) + 1):
            if len(children := self._children(tuple(tokens[len(tokens) - depth :]))):
                raised[children] = scores[children] + self._scale * (_GO_ON_BONUS if depth else _BEGIN_BONUS)
        return raised

    def _find_children(self, path: tuple[int, ...]) -> np.ndarray:
        children: list[int] = []
        at = bisect_left(self._paths, (*path, 0))
        while at < len(self._paths) and self._paths[at][: len(path)] == path:
            children.append(self._paths[at][len(path)])
            at = bisect_left(self._paths, (*path, children[-1] + 1), at)
        return np.array(children, np.int64)
