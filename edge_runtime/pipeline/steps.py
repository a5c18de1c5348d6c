"""What each stage does with the items that have gathered for it. A plan travels with its text."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby

from edge_runtime.aids import Aids
from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.chunker.policy import Chunk, end_of_turn
from edge_runtime.cloud.hearing import Hearing
from edge_runtime.ensemble import Ensemble, with_cheapest_voices
from edge_runtime.events import Committed, Draft, Event, Notice, Samples
from edge_runtime.languages import NAMES
from edge_runtime.pipeline.controls import Controls
from edge_runtime.pipeline.governor import Governor, Level, is_hot
from edge_runtime.planning import Plan
from edge_runtime.recogniser.language import LanguageFollower
from edge_runtime.recogniser.stream import RecognitionStream
from edge_runtime.speakers.stream import SpeakerStream
from edge_runtime.translator.direct import DirectFilter
from edge_runtime.translator.engine import Hop
from edge_runtime.translator.resolver import Resolver
from edge_runtime.translator.stream import TranslationStream
from edge_runtime.voice.aided import AidedVoice
from edge_runtime.voice.stream import Clock, VoiceStream

_THERMOMETER_INTERVAL_S = 5
_LEVEL_MESSAGES = {
    Level.FULL: "back at full quality",
    Level.LONGER_STEPS: "taking longer steps, with no drafts",
    Level.SMALLER_MODEL: "using a smaller recogniser, if one is installed",
    Level.CHEAPER_VOICE: "using a smaller recogniser, if one is installed, and espeak",
}


@dataclass(frozen=True, slots=True)
class Output:
    plan: Plan
    events: Sequence[Event]
    made_at_s: float = field(default_factory=time.monotonic)


@dataclass(slots=True)
class Context:
    """What the stages of one pipeline share. The first two are replaced when models or settings change."""

    ensemble: Ensemble
    aids: Aids
    controls: Controls
    live: bool
    first_sentence: int = 0  # above those of an earlier run or a remote engine

    @property
    def latency(self) -> str | None:
        return self.ensemble.settings.latency if self.live else None


class Recognising:
    """`drain` waits until all earlier text is translated, so that a new direction's cannot overtake it."""

    _plan: Plan
    _aids: Aids
    _stream: RecognitionStream
    _checker: DirectFilter | None

    def __init__(self, context: Context, drain: Callable[[], None]) -> None:
        self._context, self._drain = context, drain
        ensemble = context.ensemble
        self._source = ensemble.plans()[0].source
        self._follower = LanguageFollower(self._identify) if len(ensemble.settings.sources) != 1 else None
        self._speakers = SpeakerStream(ensemble.embedder) if ensemble.embedder else None
        self._governor, self._is_hot, self._measured_at_s = Governor(), False, 0.0
        self._smaller: tuple[Plan, Future[Plan | None]] | None = None
        self._eased: tuple[tuple[object, ...], Plan] | None = None
        self._begin(ensemble.plans()[0], 0)

    def step(self, chunks: Sequence[Chunk]) -> Iterator[Output]:
        if self._context.first_sentence > self._stream.sentence:
            self._begin(self._plan, self._context.first_sentence)
        started_s, updates = time.monotonic(), self._stream.updates
        items: Sequence[Chunk | str] = chunks
        if follower := self._follower:
            items = [item for chunk in chunks for item in follower.push(chunk, self._context.controls.source)]
        for is_language, group in groupby(items, lambda item: isinstance(item, str)):
            if is_language:
                yield from self._recognise([end_of_turn(chunks[0].start_sample)])  # a sentence may still be open
                self._source = str(list(group)[-1])
                self._drain()
                self._begin(self._wanted_plan(), self._stream.sentence)
                yield Output(self._plan, [Notice("language", f"hearing {NAMES[self._source]}")])
            else:
                yield from self._recognise([item for item in group if isinstance(item, Chunk)])
        if self._context.live and self._stream.updates != updates:
            yield from self._govern(started_s, sum(len(chunk.samples) for chunk in chunks) / MODEL_RATE)

    def _identify(self, samples: Samples) -> dict[str, float]:
        return self._plan.recogniser.languages(samples, self._context.ensemble.sources())

    def _recognise(self, chunks: Sequence[Chunk]) -> Iterator[Output]:
        self._follow_changes()
        if self._speakers:
            for chunk in chunks:
                self._speakers.hear(chunk)
        is_eased = self._governor.level > Level.FULL
        for events in self._stream.update(chunks, step_scale=3 if is_eased else 1):
            events = self._checker.filter(events) if self._checker else events
            events = self._speakers.label(events) if self._speakers else events
            yield Output(self._plan, [Draft(e.lang, "") if is_eased and isinstance(e, Draft) else e for e in events])

    def _follow_changes(self) -> None:
        """Another model can take over at any moment. Other wiring has to wait for the end of the sentence."""
        plan, aids = self._wanted_plan(), self._context.aids
        if plan is not self._plan and self._heard(plan) == self._stream.langs:
            self._plan = plan
            self._stream.use(plan.recogniser)
        if (plan is not self._plan or aids is not self._aids) and self._stream.is_between_sentences:
            self._begin(plan, self._stream.sentence)

    def _begin(self, plan: Plan, first_sentence: int) -> None:
        context, cloud, self._plan = self._context, self._context.aids.cloud, plan
        direct, self._aids = self._checked_hop(plan), context.aids
        self._checker = DirectFilter(Resolver(direct, context.aids), live=context.live) if direct else None
        self._stream = RecognitionStream(
            plan.recogniser,
            plan.source,
            self._heard(plan),
            context.latency,
            lambda vocabulary, lang: context.aids.term_tree(vocabulary, lang),
            Hearing(cloud, live=context.live) if cloud and cloud.settings.audio else None,
            first_sentence,
            other_sources=context.ensemble.sources(),
        )

    def _checked_hop(self, plan: Plan) -> Hop | None:
        aids, direct = self._context.aids, next((hop for hop in plan.hops if hop.is_direct), None)
        return (
            direct if direct and (aids.cloud or aids.phrases.has_user_phrases(direct.source, direct.target)) else None
        )

    def _heard(self, plan: Plan) -> list[str]:
        """The languages that the recogniser writes. `direct` gives the source only on demand."""
        direct = [hop.target for hop in plan.hops if hop.is_direct]
        is_read = any(hop.source == plan.source and not hop.is_direct for hop in plan.hops)
        needs_source = not direct or is_read or self._context.ensemble.settings.source_text or self._checked_hop(plan)
        return direct + [plan.source] * bool(needs_source)

    def _wanted_plan(self) -> Plan:
        ensemble, level = self._context.ensemble, self._governor.level
        plan = ensemble.plan(self._source)
        if level < Level.SMALLER_MODEL:
            return plan
        if not self._smaller or self._smaller[0] is not plan:  # it loads beside the work, which goes on meanwhile
            loader = ThreadPoolExecutor(1, "edge-loader")
            self._smaller = (plan, loader.submit(ensemble.with_smaller_recogniser, plan))
            loader.shutdown(wait=False)
        smaller = (self._smaller[1].result() if self._smaller[1].done() else None) or plan
        if not self._eased or self._eased[0] != (id(smaller), level):
            self._eased = ((id(smaller), level), with_cheapest_voices(smaller) if level == max(Level) else smaller)
        return self._eased[1]

    def _govern(self, started_s: float, covered_s: float) -> Iterator[Output]:
        now_s, before = time.monotonic(), self._governor.level
        if now_s - self._measured_at_s >= _THERMOMETER_INTERVAL_S:
            self._is_hot, self._measured_at_s = is_hot(), now_s
        covered_s = max(covered_s, self._stream.last_covered_s)
        level = self._governor.observe(now_s, now_s - started_s, covered_s, is_hot=self._is_hot)
        if level != before:
            cause = "recovering" if level < before else "the device is hot" if self._is_hot else "falling behind"
            yield Output(self._plan, [Notice("governor", f"{cause}: {_LEVEL_MESSAGES[level]}")])


def _texts(outputs: Sequence[Output]) -> list[Committed | Draft]:
    return [event for output in outputs for event in output.events if isinstance(event, Committed | Draft)]


class Translating:
    def __init__(self, context: Context, target: str) -> None:
        self._context, self._target = context, target
        self._stream = TranslationStream(target, context.latency)
        self._resolvers: dict[str, Resolver] = {}  # by source

    def step(self, outputs: Sequence[Output]) -> Iterator[Output]:
        context = self._context
        for _, group in groupby(outputs, lambda output: id(output.plan)):
            same = list(group)
            plan, written = same[0].plan, context.controls.written
            hop = next(hop for hop in plan.hops if hop.target == self._target)
            resolver = self._resolvers.get(hop.source)
            if not resolver or resolver.hop != hop or resolver.aids is not context.aids:
                resolver = self._resolvers[hop.source] = Resolver(hop, context.aids)
            served = {self._target, *(later.target for later in plan.hops if later.source == self._target)}
            is_wanted = written is None or not served.isdisjoint(written)
            for events in self._stream.update(_texts(same), resolver, same[0].made_at_s, is_wanted=is_wanted):
                yield Output(plan, events)


class Speaking:
    def __init__(self, context: Context, lang: str, clock: Clock, played_s: Clock | None) -> None:
        self._context, self._lang = context, lang
        self._plan = next(plan for plan in context.ensemble.plans() if lang in plan.voices)
        self._stream = VoiceStream(self._voice(), lang, clock if context.live else None, played_s)
        self.timeout_s = self._stream.timeout_s

    def step(self, outputs: Sequence[Output]) -> Iterator[Output]:
        if outputs:
            self._plan = outputs[-1].plan
            self._stream.voice = self._voice()
        spoken = self._context.controls.spoken
        is_wanted = spoken is None or self._lang in spoken
        for events in self._stream.update(_texts(outputs), is_wanted=is_wanted):
            yield Output(self._plan, events)

    def _voice(self) -> AidedVoice:
        name = self._plan.fingerprints[f"voice:{self._lang}"]
        return AidedVoice(self._plan.voices[self._lang], name, self._lang, self._context.aids, live=self._context.live)
