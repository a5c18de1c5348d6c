"""Diarisation: who is speaking in one stream, moment by moment, and so who said each sentence."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.chunker.policy import Chunk
from edge_runtime.events import Committed, Event
from edge_runtime.speakers.clusters import Clusters
from edge_runtime.speakers.embedder import Embedder

_WINDOW_CHUNKS, _STEP_CHUNKS, _RELIABLE_CHUNKS = 50, 10, 30  # the model was trained on 1.6 s
_TURN_PAUSE_S, _SPEECH_TAIL_S = 0.5, 0.1
_KEPT_MOMENTS = 200
_MOMENTS_TO_BE_SURE = 4
_SMOOTHING_S = 1.0
_KEPT_SENTENCES = 100


@dataclass(slots=True)
class _Sentence:
    start_s: float
    end_s: float
    speaker: int = 1
    is_settled: bool = False


class SpeakerStream:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._clusters = embedder, Clusters()
        self._window: deque[Chunk] = deque(maxlen=_WINDOW_CHUNKS)
        self._moments: deque[tuple[float, int]] = deque(maxlen=_KEPT_MOMENTS)  # a second of input, and its speaker
        self._unheard = self._turn_moments = 0
        self._sentences: dict[int, _Sentence] = {}  # by number

    def hear(self, chunk: Chunk) -> None:
        if chunk.silence_s <= _SPEECH_TAIL_S and len(chunk.samples):
            self._window.append(chunk)
            self._unheard += 1
        is_over = chunk.ends_utterance or chunk.silence_s >= _TURN_PAUSE_S
        if self._unheard >= _STEP_CHUNKS or (is_over and self._unheard > 2):
            self._unheard, middle = 0, self._window[len(self._window) // 2]
            vector = self._embedder.embed(np.concatenate([part.samples for part in self._window]))
            known = self._clusters.count
            speaker = self._clusters.assign(vector, is_reliable=len(self._window) >= _RELIABLE_CHUNKS)
            if self._clusters.count > known:  # it took a while to be sure, and the moments since the pause were theirs
                for back in range(1, min(self._turn_moments, _MOMENTS_TO_BE_SURE) + 1):
                    self._moments[-back] = (self._moments[-back][0], speaker)
            self._turn_moments += 1
            self._moments.append(((middle.start_sample + len(middle.samples)) / MODEL_RATE, speaker))
        if is_over:
            self._window.clear()
            self._unheard = self._turn_moments = 0

    def speaker_at(self, start_s: float, end_s: float) -> int:
        def distance_s(moment: tuple[float, int]) -> float:
            return max(0.0, start_s - moment[0], moment[0] - end_s)

        nearest_s = min(map(distance_s, self._moments), default=0.0)
        votes: Counter[int] = Counter()
        for moment in self._moments:
            votes[moment[1]] += round(100 * max(0.0, _SMOOTHING_S + nearest_s - distance_s(moment)))
        return votes.most_common(1)[0][0] if votes else 1

    def label(self, events: Sequence[Event]) -> list[Event]:
        """Give each piece of text the speaker of its sentence: the one who has spoken most of it so far.

        The first piece that closes a sentence settles it, for the transcript and the translations alike.
        """
        return [replace(e, speaker=self._speaker_of(e)) if isinstance(e, Committed) else e for e in events]

    def _speaker_of(self, piece: Committed) -> int:
        sentence = self._sentences.setdefault(piece.sentence, _Sentence(piece.start, piece.end))
        if not sentence.is_settled:
            sentence.start_s = min(sentence.start_s, piece.start)
            sentence.end_s = max(sentence.end_s, piece.end)
            sentence.speaker = self.speaker_at(sentence.start_s, sentence.end_s)
            sentence.is_settled = piece.final
        if len(self._sentences) > _KEPT_SENTENCES:
            del self._sentences[min(self._sentences)]
        return sentence.speaker
