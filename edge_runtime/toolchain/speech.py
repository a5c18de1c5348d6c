"""Speech to calibrate and check a recogniser on: synthesised here, or the user's own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, resample
from edge_runtime.audio.sources import AudioFile
from edge_runtime.chunker.stream import ChunkerStream
from edge_runtime.data import read_toml, shipped, starter_phrases
from edge_runtime.errors import InputError
from edge_runtime.events import Samples
from edge_runtime.languages import ENGLISH
from edge_runtime.voice.espeak import EspeakVoice

_VOICES = (("m3", 45), ("f2", 55), ("m7", 35), ("f4", 60), ("m1", 50), ("f1", 45), ("m2", 55))
_MAX_CLIP_S, _MIN_CLIP_S = 10, 1
_CHECK_CLIPS, _MAX_RECORDED_CLIPS = 4, 44
_MEDIA_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".mp4", ".mkv", ".mov", ".webm")


@dataclass(frozen=True, slots=True)
class Clip:
    samples: Samples
    lang: str
    text: str = ""


def speech_for_calibration_and_check(audio: Path | None, lang: str) -> tuple[list[Clip], list[Clip]]:
    """Two sets with nothing in common."""
    if audio is None:
        check_texts = starter_phrases()[ENGLISH][:_CHECK_CLIPS]
        return calibration_clips(), synthesise((ENGLISH, text) for text in check_texts)
    clips = recorded_clips(audio, lang, _MAX_RECORDED_CLIPS)
    if len(clips) < 2 * _CHECK_CLIPS:
        raise InputError(f"{audio} has too little speech to calibrate on: give two minutes or more")
    return clips[:-_CHECK_CLIPS], clips[-_CHECK_CLIPS:]


def calibration_clips() -> list[Clip]:
    texts = read_toml(shipped("quantize") / "speech.toml")
    return synthesise((lang, text) for lang, lines in texts.items() for text in lines)


def synthesise(texts: Iterable[tuple[str, str]]) -> list[Clip]:
    """In varied voices, levels and rooms: dry synthetic speech would calibrate for a sound that no microphone gives."""
    random, clips = np.random.default_rng(0), []
    for (lang, text), (variant, pitch) in zip(texts, cycle(_VOICES)):
        voice = EspeakVoice(lang, variant, pitch)
        dry = np.pad(resample(np.concatenate(list(voice.speak(text, 0.9))), voice.sample_rate), MODEL_RATE // 4)
        room = random.normal(size=2000) * np.exp(-np.arange(2000) / 400) * random.uniform(0, 0.02)
        wet = (dry + np.convolve(dry, room)[: len(dry)]) * random.uniform(0.1, 0.9)
        noise = np.convolve(random.normal(size=len(dry)), 0.9 ** np.arange(40), "same")
        clips.append(Clip((wet + noise * wet.std() * random.uniform(0.002, 0.02)).astype(np.float32), lang, text))
    return clips


def recorded_clips(path: Path, lang: str, limit: int | None = None) -> list[Clip]:
    """The speech in a recording, or in a folder of them, cut into clips."""
    files = (
        sorted(file for file in path.rglob("*") if file.suffix.lower() in _MEDIA_SUFFIXES) if path.is_dir() else [path]
    )
    utterances = (
        samples for file in files for samples in _utterances(file) if len(samples) >= _MIN_CLIP_S * MODEL_RATE
    )
    if not (clips := [Clip(samples, lang) for samples in islice(utterances, limit)]):
        raise InputError(f"there is no speech in {path}")
    return clips


def _utterances(path: Path) -> Iterator[Samples]:
    chunker, pieces, length = ChunkerStream(MODEL_RATE), [], 0
    for block in (*AudioFile(path).samples(), None):
        for chunk in chunker.push(NO_SAMPLES if block is None else block, last=block is None):
            pieces.append(chunk.samples)
            length += len(chunk.samples)
            at_pause = chunk.silence_s > 0.2 and length > _MAX_CLIP_S * MODEL_RATE / 2
            if chunk.ends_utterance or at_pause or length >= _MAX_CLIP_S * MODEL_RATE:
                yield np.concatenate(pieces)
                pieces, length = [], 0
