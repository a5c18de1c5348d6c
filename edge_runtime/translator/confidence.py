"""How far a translation can be trusted, from 0 to 1."""

import math
from collections.abc import Sequence

from edge_runtime.cloud.router import surprise
from edge_runtime.text.units import bare
from edge_runtime.translator.enforcer import Imposed
from edge_runtime.translator.engine import Word, is_cut

# A mean surprise of this much gives 0.5. About a seventh of t5-small's translations of news have more.
_DOUBTFUL_SURPRISE_NATS = 0.62
# A few words say little, so each piece is taken to have some more of the usual kind.
_USUAL_SURPRISE_NATS, _USUAL_WORDS = 0.4, 3
_IMPOSED_FACTOR = 0.6
FAULT_CONFIDENCE = 0.2  # the most for text that is cut, lacks a term or an amount, or was not translated
CLOUD_CONFIDENCE = 0.8  # a cloud gives no probabilities
_MIN_COPIED_WORDS, _COPIED_SHARE = 3, 0.75


def confidence_of(units: Sequence[Word]) -> float:
    """From the probabilities of the words, less for each that the model did not choose."""
    probabilities = [unit.probability for unit in units if unit.is_word]
    total_nats = surprise(probabilities) * len(probabilities) + _USUAL_SURPRISE_NATS * _USUAL_WORDS
    mean_nats = total_nats / (len(probabilities) + _USUAL_WORDS)
    confidence = math.pow(0.5, (mean_nats / _DOUBTFUL_SURPRISE_NATS) ** 2)
    confidence *= _IMPOSED_FACTOR ** sum(isinstance(unit, Imposed) for unit in units)
    return min(confidence, FAULT_CONFIDENCE) if is_cut(units) else confidence


def is_untranslated(source: str, translation: str) -> bool:
    """Whether most of its words are the source's. Names and numbers are rightly copied, so they do not count."""
    said = set(map(bare, source.split()))
    words = [bare(word) for word in translation.split() if word[0].isalpha() and not word[0].isupper()]
    return len(words) >= _MIN_COPIED_WORDS and sum(word in said for word in words) >= _COPIED_SHARE * len(words)
