"""Whether the audio bears words out, and how far they can be trusted."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from edge_runtime.recogniser.policy import Policy, Word, best_count
from edge_runtime.text.units import bare

_MAX_INVENTED_PROBABILITY = 0.35
_MIN_SURE_VOICED_S = 1.2
_MIN_SURE_WORDS = 4
_SURE_PROBABILITY = 0.6
_LEAST_PROBABILITY = 1e-6
_TOLERATED_DEFICIT = 0.5  # in nats: a weak last word or two is kept, and marked as doubtful
_NEIGHBOURS = 2
# The least support that words need, as `supported_count` measures it.
TRANSCRIPT_SUPPORT = 0.3
_SCRAP_SUPPORT = 0.6  # for the translation of a scrap of speech
_SENTENCE_SUPPORT = 0.25  # and of a sentence
_UNHEARD_SUPPORT = 0.4  # is added in so far as a transcript of the same speech is unsure
_SCRAP_S = 3.0
_SENTENCE_S = 4.0


def is_sure(word: Word) -> bool:
    return word.probability >= _SURE_PROBABILITY


def mean_probability(units: Sequence[Word]) -> float:
    """The geometric mean over the words, and 0 for none."""
    probabilities = [max(unit.probability, _LEAST_PROBABILITY) for unit in units if unit.is_word]
    return geometric_mean(probabilities) if probabilities else 0.0


def is_invented(units: Sequence[Word], no_speech_probability: float, voiced_s: float) -> bool:
    """Given noise, Whisper says something like "Thank you", while it thinks silence likelier than those words.

    It can be as doubtful of hard speech, but then it has more to say.
    """
    if voiced_s >= _MIN_SURE_VOICED_S and len({bare(unit.text) for unit in units if unit.is_word}) >= _MIN_SURE_WORDS:
        return False
    return mean_probability(units) <= min(no_speech_probability, _MAX_INVENTED_PROBABILITY)


def least_support(voiced_s: float, source_probability: float) -> float:
    """How much support a translation needs. Whisper invents most from scraps, and from speech it cannot transcribe."""
    for_length = float(np.interp(voiced_s, (_SCRAP_S, _SENTENCE_S), (_SCRAP_SUPPORT, _SENTENCE_SUPPORT)))
    return for_length + _UNHEARD_SUPPORT * (1 - source_probability)


def supported_count(units: Sequence[Word], in_silence: Sequence[float], least: float, *, is_start: bool) -> int:
    """How many of the first units the audio supports. `in_silence` is how likely each is with nothing to hear.

    A made-up phrase comes from the model's habits, so it is nearly as likely in silence. Support is the share of
    the surprise at a word that hearing the audio takes away. The text is kept up to where its support is greatest.
    """
    gains = [
        (1 - least) * _surprise(prior) - _surprise(unit.probability) if unit.is_word else 0.0
        for unit, prior in zip(units, in_silence, strict=True)
    ]
    best = best_count(gains)
    if is_start and sum(gains[:best]) <= 0:
        return 0
    return len(units) if -sum(gains[best:]) <= _TOLERATED_DEFICIT else best


def _surprise(probability: float) -> float:
    return -math.log(max(probability, _LEAST_PROBABILITY))


def confidences(units: Sequence[Word], policy: Policy) -> list[float]:
    """For each unit, from 0 to 1.

    A translation has many right wordings, so there a word's own probability says little, and all of them are lower.
    """
    if policy.monotonic:
        return [unit.probability for unit in units]
    around = (units[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1] for at in range(len(units)))
    return [math.sqrt(mean_probability(neighbours)) for neighbours in around]
