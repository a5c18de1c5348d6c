"""A second opinion on speech that was badly heard, if the user lets audio leave the device."""

import time
from collections.abc import Sequence

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.cloud.client import CloudClient
from edge_runtime.cloud.router import Router, surprise
from edge_runtime.events import Samples
from edge_runtime.text.units import count_words, has_words

_MIN_DOUBT = 0.35  # clear speech lies under it, and stays on the device whatever the budget
_MAX_WORDS_PER_S = 8


class Hearing:
    def __init__(self, client: CloudClient, *, live: bool) -> None:
        self._client, self._router = client, Router(client.settings.share)
        self._deadline_s = client.settings.deadline(live=live)

    def __call__(self, samples: Samples, lang: str, probabilities: Sequence[float]) -> str | None:
        """`probabilities` are those of the words that are not committed yet."""
        doubt = surprise(probabilities)
        length_s = len(samples) / MODEL_RATE
        self._router.see([(doubt, length_s)])
        is_wanted = doubt >= _MIN_DOUBT or self._client.settings.share >= 1
        if not (is_wanted and self._client.is_available("recognition") and self._router.pick([(doubt, length_s)])):
            return None
        text = self._client.transcribe(samples, lang, time.monotonic() + self._deadline_s)
        return text if text and has_words(text) and count_words(text) <= _MAX_WORDS_PER_S * length_s else None
