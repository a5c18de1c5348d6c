"""Measures an artifact against its float source, and refuses one that has lost too much or talks nonsense."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.data import starter_phrases
from edge_runtime.errors import ModelRefusedError
from edge_runtime.languages import ENGLISH, spoken
from edge_runtime.profiles import usable_cpus
from edge_runtime.recogniser.whisper import FULL_POSITIONS, POSITION_SAMPLES, TAIL_SAMPLES, Encoded, Whisper
from edge_runtime.sessions import Compute
from edge_runtime.toolchain.speech import Clip
from edge_runtime.translator.engine import Translator
from edge_runtime.translator.lines import translate_lines
from edge_runtime.voice.piper import PiperVoice

Report = dict[str, Any]
Result = TypeVar("Result")
_MAX_CLIP_TOKENS = 60


def check(report: Report, limits: Mapping[str, float]) -> None:
    """A limit is named `min_` or `max_` and a figure. One whose figure could not be measured does not apply."""
    for name, limit in limits.items():
        bound, _, figure = name.partition("_")
        if figure in report and not (report[figure] >= limit if bound == "min" else report[figure] <= limit):
            raise ModelRefusedError(f"it failed its check: {figure} is {report[figure]}, and the {bound} is {limit}")


def chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Character 6-gram F-score with recall weighted twice (Popović, 2015), from 0 to 100."""
    totals = np.zeros((6, 3))
    for pair in zip(hypotheses, references, strict=True):
        texts = ["".join(text.split()) for text in pair]
        for order, row in enumerate(totals, 1):
            said, wanted = (Counter(text[at : at + order] for at in range(len(text) - order + 1)) for text in texts)
            row += (said & wanted).total(), said.total(), wanted.total()
    precision, recall = (totals[:, :1] / totals[:, 1:].clip(1)).mean(axis=0)
    return round(float(500 * precision * recall / max(4 * precision + recall, 1e-9)), 1)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start_s = time.perf_counter()
    return work(), round(time.perf_counter() - start_s, 3)


def divergences(wanted: np.ndarray, got: np.ndarray) -> list[float]:
    """Kullback-Leibler, in nats, for each row of log-probabilities."""
    return list((np.exp(wanted) * (wanted - got)).sum(axis=1))


def transcribe(model: Whisper, clip: Clip, *, full_window: bool = False) -> tuple[Encoded, list[int], list[int]]:
    """The encoding, the start tokens and the text's tokens."""
    missing = FULL_POSITIONS * POSITION_SAMPLES - TAIL_SAMPLES - len(clip.samples)
    encoded = (
        model.encode(np.pad(clip.samples, (0, missing)), model.no_padding)
        if full_window
        else model.encode(clip.samples)
    )
    start = model.vocabulary.start_tokens(clip.lang, translating=False)
    return encoded, start, model.decode(encoded, start, [], [], max_new_tokens=_MAX_CLIP_TOKENS).tokens


def measure_whisper(folder: Path, float_folder: Path, clips: Sequence[Clip]) -> Report:
    """The reference is the float model on the full 30 s window, so the stored padding is on trial too."""
    compute = Compute(usable_cpus())
    model, references, float_s = Whisper(float_folder, compute, pack_weights=False), [], 0.0
    for clip in clips:
        (encoded, start, tokens), taken_s = timed(partial(transcribe, model, clip, full_window=True))
        references.append((tokens, model.score(encoded, start, tokens)))
        float_s += taken_s
    del model  # or both would be in memory at once
    model, texts, drifts, artifact_s = Whisper(folder, compute), [], [], 0.0
    for clip, (float_tokens, float_scores) in zip(clips, references, strict=True):
        (encoded, start, tokens), taken_s = timed(partial(transcribe, model, clip))
        drifts += divergences(float_scores, model.score(encoded, start, float_tokens))
        texts.append(["".join(model.vocabulary.pieces(version)) for version in (tokens, float_tokens)])
        artifact_s += taken_s
    heard, float_heard = zip(*texts, strict=True)
    report = {
        "audio_s": round(sum(len(clip.samples) for clip in clips) / MODEL_RATE, 1),
        "seconds": round(artifact_s, 2),
        "float_seconds": round(float_s, 2),
        "divergence": round(float(np.mean(drifts)), 4),
        "chrf_to_float": chrf(heard, float_heard),
    }
    return report | ({"chrf_to_text": chrf(heard, [clip.text for clip in clips])} if clips[0].text else {})


def measure_translator(translator: Translator, reference: Translator | None, pair: str | None) -> Report:
    """On the starter phrasebook. Where it lacks the source language, English stands in, and only shows drift."""
    phrases = starter_phrases()
    source, target = pair.split(">") if pair else (ENGLISH, ENGLISH)
    lines = phrases.get(spoken(source), phrases[ENGLISH])
    translated, taken_s = timed(lambda: translate_lines(translator, lines, source, target))
    report: Report = {"sentences": len(lines), "seconds": taken_s}
    if reference:
        float_translated, report["float_seconds"] = timed(lambda: translate_lines(reference, lines, source, target))
        if pair and spoken(source) in phrases:  # on input that it was not made for, any model is unsteady
            report["chrf_to_float"] = chrf(translated, float_translated)
    if pair and spoken(source) in phrases:
        report["distinct_share"] = round(len(set(translated) - set(lines)) / len(lines), 2)
        if target in phrases:
            report["chrf_to_phrasebook"] = chrf(translated, phrases[target])
    return report


def measure_voice(voice: PiperVoice, original: Any, text: str = "") -> Report:
    """Against the published graph, with the noise off so that the two can be compared."""
    phrases = starter_phrases()
    text = text or phrases.get(voice.lang, ["1, 2, 3, 4, 5, 6, 7, 8, 9, 10."] * 2)[1]
    feed = voice.inputs(text, noise=False)
    list(voice.render(feed))  # a first run is slow
    original.run(None, feed)
    wanted, float_s = timed(lambda: original.run(None, feed)[0].ravel())
    samples, taken_s = timed(lambda: np.concatenate(list(voice.render(feed))))
    return {
        "audio_s": round(len(samples) / voice.sample_rate, 2),
        "seconds": taken_s,
        "float_seconds": float_s,
        "peak": round(float(np.abs(samples).max()), 3),
        "length_change": round(abs(len(samples) / len(wanted) - 1), 3),
        "distortion_db": round(_aligned_distance(_spectrum_db(samples), _spectrum_db(wanted)), 2),
    }


def _aligned_distance(frames: np.ndarray, wanted: np.ndarray) -> float:
    """Mean difference along the best alignment: rounding makes a phoneme a frame longer here and there."""
    totals = np.zeros(len(wanted))
    for frame in frames:
        before = np.pad(totals, (2, 0), constant_values=np.inf)
        totals = np.minimum.reduce([before[2:], before[1:-1], before[:-2]]) + np.abs(wanted - frame).mean(axis=1)
    return float(totals[-1] / len(frames))


def _spectrum_db(samples: np.ndarray) -> np.ndarray:
    """Energy in 32 bands, floored 60 dB below the loudest."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 512), 1024)[::256] * np.hanning(1024)
    bands = (np.abs(np.fft.rfft(frames))[:, :512] ** 2).reshape(len(frames), 32, -1).sum(axis=2)
    return np.asarray(10 * np.log10(bands + bands.max() * 1e-6 + 1e-12))
