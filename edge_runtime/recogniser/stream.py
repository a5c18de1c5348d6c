"""Recognises one stream of speech through a window that holds the last few seconds.

Each update encodes the window once and decodes every track on it, with the committed words forced. The first track
decides where the window is cut; words whose audio leaves it are committed first, so none is lost.
"""

from collections.abc import Callable, Iterator, Sequence

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.chunker.policy import Chunk
from edge_runtime.events import Event
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.policy import POLICIES, choose_cut
from edge_runtime.recogniser.track import SecondHearing, Track
from edge_runtime.recogniser.whisper import Vocabulary, Whisper
from edge_runtime.recogniser.window import Window

_MAX_WINDOW_S, _KEPT_WHEN_FULL_S = 24, 2


class RecognitionStream:
    """`langs` are the source, English for Whisper's own translation, or both. With no `latency`, whole utterances."""

    def __init__(
        self,
        whisper: Whisper,
        source: str,
        langs: Sequence[str],
        latency: str | None,
        terms: Callable[[Vocabulary, str], TermTree | None] = lambda _vocabulary, _lang: None,
        hearing: SecondHearing | None = None,
        first_sentence: int = 0,
    ) -> None:
        self.langs, self._terms, self._hearing = list(langs), terms, hearing
        self._whisper, self._live = whisper, latency is not None
        self._tracks = [Track(whisper, source, lang, POLICIES[lang != source, latency]) for lang in langs]
        self._settled = False  # the sentence is closed, and nothing has been said since
        self._lead, self._window, self._unheard_s = self._tracks[0], Window(), 0.0
        self.updates, self.last_covered_s = 0, 0.0
        for track in self._tracks:
            track.sentence = first_sentence

    @property
    def sentence(self) -> int:
        return max(track.sentence for track in self._tracks)

    @property
    def is_between_sentences(self) -> bool:
        """Whether all that has been said has come out."""
        is_heard = self._settled or not self._window.has_voice
        return is_heard and all(track.is_between_sentences for track in self._tracks)

    def use(self, whisper: Whisper) -> None:
        self._whisper = whisper
        for track in self._tracks:
            track.use(whisper)

    def update(self, chunks: Sequence[Chunk], *, step_scale: float = 1) -> Iterator[list[Event]]:
        window, policy = self._window, self._lead.policy
        for chunk in chunks:
            stopped = window.silence_s < policy.stop_s <= chunk.silence_s
            window.append(chunk)
            stopped &= window.length_s >= policy.least_window_s
            self._settled &= bool(chunk.silence_s)
            if self._settled and chunk.ends_utterance:
                yield self._start_afresh(window.length_s, close=True)
            elif window.has_voice and not self._settled:
                self._unheard_s += len(chunk.samples) / MODEL_RATE
                if chunk.ends_utterance or stopped or window.length_s >= _MAX_WINDOW_S:
                    yield from self._step(stopped=stopped, ended=chunk.ends_utterance)
        has_news = window.silence_s < self._unheard_s or any(track.has_pending_words for track in self._tracks)
        is_due = self._live and self._unheard_s >= policy.step_s * step_scale
        if is_due and has_news and window.silence_s < policy.stop_s:
            yield from self._step(stopped=False, ended=False)

    def _step(self, *, stopped: bool, ended: bool) -> Iterator[list[Event]]:
        self.updates, self.last_covered_s = self.updates + 1, self._unheard_s
        window, lead, self._unheard_s = self._window, self._lead, 0.0
        encoded = self._whisper.encode(window.levelled())
        for track in self._tracks:
            track.listen(
                encoded, window, self._terms(self._whisper.vocabulary, track.lang), to_the_end=ended or stopped
            )
        is_full = window.length_s >= _MAX_WINDOW_S
        if not self._live and (skipped_until_s := lead.skipped_until_s(window)):
            # Given several sentences at once, Whisper can skip one. It does not when that one comes last.
            with window.ending_at(window.break_before_s(skipped_until_s)):
                yield from self._step(stopped=False, ended=True)
            if stopped or ended:
                yield from self._step(stopped=stopped, ended=ended)
        elif window.voiced_s(after_s=lead.heard_s()) > lead.policy.stall_s:
            # Whisper often gives up after a sentence or at a new voice. What it left out gets a window of its own.
            yield self._start_afresh(window.break_after_s(lead.heard_s()), close=lead.pending_ends_sentence())
            if (stopped or ended) and window.has_voice:
                yield from self._step(stopped=stopped, ended=ended)
        elif self._live and stopped and not ended and lead.policy.monotonic and lead.is_sure_of_sentence_end():
            self._settled = True  # the audio stays: a voice that Whisper has heard already is understood better
            self._hear_again()
            yield [event for track in self._tracks for event in track.close_sentence(window)]
        elif ended or (stopped and lead.is_sure_of_sentence_end()):
            self._hear_again()
            yield self._start_afresh(window.length_s, close=True)
        else:
            yield [e for t in self._tracks for e in t.commit_what_is_safe(window, agree=self._live and not is_full)]
            yield self._trim()
            if is_full and window.length_s > _MAX_WINDOW_S * 3 / 4:
                yield self._start_afresh(window.break_after_s(window.length_s - _KEPT_WHEN_FULL_S), close=False)

    def _hear_again(self) -> None:
        for track in self._tracks:
            if self._hearing and track.policy.monotonic:
                track.hear_again(self._window, self._hearing)

    def _trim(self) -> list[Event]:
        window, lead = self._window, self._lead
        policy = lead.policy.for_pace(self.last_covered_s) if self._live else lead.policy
        cut = choose_cut(lead.committed, window.length_s, window.pauses_s(), lead.lang, policy)
        if cut is None:
            return []
        cut_s = window.quietest_s(cut.from_s, cut.to_s)
        events = lead.leave_window(cut.units, cut_s, window)
        for track in self._tracks[1:]:
            events += track.leave_window(track.count_before(cut_s), cut_s, window)
        window.cut(cut_s)
        return events

    def _start_afresh(self, cut_s: float, *, close: bool) -> list[Event]:
        events = [event for track in self._tracks for event in track.finish(self._window, cut_s, close=close)]
        if close:  # a transcript and a translation may count sentences differently; this keeps them paired
            number = self.sentence
            for track in self._tracks:
                track.sentence = number
        self._window.drop_speech_before(cut_s)
        return events
