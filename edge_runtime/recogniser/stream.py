"""Recognises one stream of speech through a window that holds the last few seconds.

Each update encodes the window once and decodes every track on it, with the committed words forced. The first track
leads: it decides where sentences end and where the window is cut. Words whose audio leaves the window are committed
first, so none is lost.
"""

from collections.abc import Callable, Iterator, Sequence

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.chunker.policy import Chunk
from edge_runtime.events import Committed, Event, Notice
from edge_runtime.languages import NAMES
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.foreign import LanguageGuard, Suspect
from edge_runtime.recogniser.policy import POLICIES, choose_cut
from edge_runtime.recogniser.track import SecondHearing, Track
from edge_runtime.recogniser.whisper import Vocabulary, Whisper
from edge_runtime.recogniser.window import Window

_MAX_WINDOW_S, _KEPT_WHEN_FULL_S = 24, 2


class RecognitionStream:
    """The events of one stream of chunks. With no `latency`, it takes whole utterances.

    `langs` are the source, English for Whisper's own translation, or both. Speech in a language that is neither the
    source nor one of the `other_sources` is left out.
    """

    def __init__(
        self,
        whisper: Whisper,
        source: str,
        langs: Sequence[str],
        latency: str | None,
        terms: Callable[[Vocabulary, str], TermTree | None] = lambda _vocabulary, _lang: None,
        hearing: SecondHearing | None = None,
        first_sentence: int = 0,
        *,
        other_sources: Sequence[str] = (),
    ) -> None:
        self.langs = list(langs)
        self._source = source
        self._terms = terms
        self._hearing = hearing
        self._whisper = whisper
        self._live = latency is not None
        self._tracks = [
            Track(whisper, source, lang, POLICIES[lang != source, latency], leads=lang == langs[0]) for lang in langs
        ]
        self._lead, *self._followers = self._tracks
        self._guard = LanguageGuard(source, other_sources)
        self._window = Window()
        self._settled = False  # the sentence is closed, and nothing has been said since
        self._hesitating = False  # the sentence is open, and the speaker has paused in the middle of it
        self._unheard_s = 0.0
        self.updates = 0
        self.last_covered_s = 0.0
        self._number_sentences(first_sentence)

    @property
    def sentence(self) -> int:
        return max(track.sentences.number for track in self._tracks)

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
        for chunk in chunks:
            yield from self._take(chunk)
        window, policy = self._window, self._lead.policy
        has_news = window.silence_s < self._unheard_s or any(track.has_pending_words for track in self._tracks)
        is_due = self._live and self._unheard_s >= policy.step_s * step_scale
        if is_due and has_news and window.silence_s < policy.stop_s:
            yield from self._step()

    def _take(self, chunk: Chunk) -> Iterator[list[Event]]:
        window, policy = self._window, self._lead.policy
        stopped = window.silence_s < policy.stop_s <= chunk.silence_s
        ends_turn = chunk.ends_utterance and not chunk.may_go_on
        if self._hesitating and not chunk.silence_s:
            self._hesitating = False
            window.resume(chunk)
        else:
            window.append(chunk)
        stopped &= window.length_s >= policy.least_window_s
        self._settled &= bool(chunk.silence_s)
        if (self._settled and chunk.ends_utterance) or (self._hesitating and ends_turn):
            yield self._start_afresh(window.length_s, close=True)
        elif window.has_voice and not (self._settled or self._hesitating):
            self._unheard_s += len(chunk.samples) / MODEL_RATE
            if chunk.ends_utterance or stopped or window.length_s >= _MAX_WINDOW_S:
                yield from self._step(stopped=stopped, ended=chunk.ends_utterance, ends_turn=ends_turn)

    def _step(self, *, stopped: bool = False, ended: bool = False, ends_turn: bool = False) -> Iterator[list[Event]]:
        """One update. The speaker may have `stopped` for a moment, `ended` the utterance, or even the turn."""
        self.updates += 1
        self.last_covered_s = self._unheard_s
        self._unheard_s = 0.0
        window, lead = self._window, self._lead
        is_paused, is_full = stopped or ended, window.length_s >= _MAX_WINDOW_S
        encoded = self._whisper.encode(window.levelled())
        for track in self._tracks:
            track.listen(encoded, window, self._terms(self._whisper.vocabulary, track.lang), to_the_end=is_paused)
        was_foreign = self._guard.foreign
        suspect = self._guard.suspect(self._whisper, encoded, window, is_last=is_paused or is_full)
        if suspect and not suspect.lang:
            for track in self._tracks:
                track.keep_before(suspect.from_s)
            yield self._commit_what_is_safe(agree=self._live)
        elif suspect or window.voiced_s(after_s=lead.heard_s()) > lead.policy.stall_s:
            if suspect:
                yield self._leave_out(suspect, is_new=suspect.lang != was_foreign)
            else:  # Whisper often gives up after a sentence or at a new voice. The rest gets a window of its own.
                yield self._start_afresh(window.break_after_s(lead.heard_s()), close=lead.pending_ends_sentence())
            if is_paused and window.has_voice:
                yield from self._step(stopped=stopped, ended=ended, ends_turn=ends_turn)
            elif ended:
                yield self._start_afresh(window.length_s, close=True)
        elif is_paused and not (ends_turn or is_full) and lead.hesitates():
            self._hesitating = True
            yield self._commit_before_hesitation()
            yield self._trim()
        elif self._live and stopped and not ended and lead.policy.monotonic and lead.is_sure_of_sentence_end():
            self._settled = True  # the audio stays: a voice that Whisper has heard already is understood better
            self._hear_again()
            yield lead.conclude(window, window.length_s, close=True)
        elif ended or (stopped and lead.is_sure_of_sentence_end()):
            self._hear_again()
            yield self._start_afresh(window.length_s, close=True)
        else:
            yield self._commit_what_is_safe(agree=self._live and not is_full)
            yield self._trim()
            if is_full and window.length_s > _MAX_WINDOW_S * 3 / 4:
                yield self._start_afresh(window.break_after_s(window.length_s - _KEPT_WHEN_FULL_S), close=False)

    def _hear_again(self) -> None:
        for track in self._tracks:
            if self._hearing and track.policy.monotonic:
                track.hear_again(self._window, self._hearing)

    def _commit_what_is_safe(self, *, agree: bool) -> list[Event]:
        window = self._window
        events = self._followed(self._lead.commit_what_is_safe(window, agree=agree))
        lead_s = self._lead.sentences.end_s - window.origin_s
        for track in self._followers:
            events += track.commit_what_is_safe(window, agree=agree, lead_s=lead_s)
        return events

    def _commit_before_hesitation(self) -> list[Event]:
        """A translation is left open, since what comes next can change its last words."""
        if not self._lead.policy.monotonic:
            return self._commit_what_is_safe(agree=self._live)
        return self._lead.commit_words(self._window)

    def _followed(self, lead_events: list[Event], *, but_for_last: bool = False) -> list[Event]:
        """The leading track's events, and those with which the others end the same sentences."""
        ends = [event for event in lead_events if isinstance(event, Committed) and event.final]
        events = list(lead_events)
        for track in self._followers:
            for end in ends[:-1] if but_for_last else ends:
                events += track.close_sentence_near(end.end - self._window.origin_s, self._window)
                track.sentences.number = end.sentence + 1
        return events

    def _leave_out(self, foreign: Suspect, *, is_new: bool) -> list[Event]:
        """Speech in another language leaves the window. Where that is the language translated into, its words stand."""
        assert foreign.lang
        window = self._window
        events = self._finish(foreign.from_s, close=True)
        is_wanted = foreign.lang == self._lead.lang
        if is_new:
            fate = "passed on as it is" if is_wanted else "left out"
            message = f"someone is speaking {NAMES[foreign.lang]}, not {NAMES[self._source]}; that speech is {fate}"
            events.append(Notice("other_language", message))
        if is_wanted:
            events += self._lead.commit_heard(foreign.words, window)
        return events + self._start_afresh(foreign.to_s, close=True)

    def _trim(self) -> list[Event]:
        window, lead = self._window, self._lead
        policy = lead.policy.for_pace(self.last_covered_s) if self._live else lead.policy
        cut = choose_cut(lead.committed, window.length_s, window.pauses_s(), lead.lang, policy)
        if cut is None:
            return []
        cut_s = window.quietest_s(cut.from_s, cut.to_s)
        events = lead.leave_window(cut.units, cut_s, window)
        for track in self._followers:
            events += track.leave_window(track.count_before(cut_s), cut_s, window)
        window.cut(cut_s)
        return events

    def _start_afresh(self, cut_s: float, *, close: bool) -> list[Event]:
        events = self._finish(cut_s, close=close)
        self._window.drop_speech_before(cut_s)
        self._hesitating = False
        return events

    def _finish(self, cut_s: float, *, close: bool) -> list[Event]:
        events = self._followed(self._lead.finish(self._window, cut_s, close=close), but_for_last=close)
        for track in self._followers:
            events += track.finish(self._window, cut_s, close=close)
        if close:  # one track may have had no words for the sentence
            self._number_sentences(self.sentence)
        return events

    def _number_sentences(self, number: int) -> None:
        for track in self._tracks:
            track.sentences.number = number
