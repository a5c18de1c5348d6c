"""Piper voices, spoken in chunks so that the first audio does not wait for the last."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from edge_runtime.errors import ModelError
from edge_runtime.events import Samples
from edge_runtime.sessions import Compute, Session, open_session
from edge_runtime.store.artifact import Artifact
from edge_runtime.text.sentences import CLAUSE_END, ends_sentence
from edge_runtime.voice.espeak import phonemise
from edge_runtime.voice.normalise import normalise

GRAPHS = ("prior.onnx", "flow.onnx", "vocoder.onnx")
_FIRST_CHUNK_FRAMES, _MAX_CHUNK_FRAMES = 16, 200  # a frame is 12 ms; each chunk is made while the last one plays
_BATCH_FRAMES = 400
_PUNCTUATION = str.maketrans("，、；：。！？…،؛؟।۔", ",,;:.!?.,;?..")


class PiperVoice:
    def __init__(self, artifact: Artifact, compute: Compute) -> None:
        details = artifact.manifest.details
        self._config: dict[str, Any] = details["config"]
        self._flow_context, self._vocoder_context = details["flow_context"], details["vocoder_context"]
        self._first_frames, self._most_frames = (
            (_BATCH_FRAMES,) * 2 if compute.is_batch else (_FIRST_CHUNK_FRAMES, _MAX_CHUNK_FRAMES)
        )
        self._gain = np.float32(details.get("gain", 1))
        self._prior, self._flow, self._vocoder = (open_session(artifact.folder / name, compute) for name in GRAPHS)
        self.sample_rate: int = self._config["audio"]["sample_rate"]
        self.lang = voice_language(self._config)
        self._phoneme_type = self._config.get("phoneme_type", "espeak").removeprefix("PhonemeType.").lower()
        if self._phoneme_type not in ("espeak", "text", "pinyin"):
            raise ModelError(f"voices with {self._phoneme_type} phonemes are not supported")
        clusters = sorted(map("".join, self._config.get("vowel_clusters") or ()), key=len, reverse=True)
        self._symbol = re.compile("|".join([*map(re.escape, clusters), "."]))

    def phoneme_ids(self, text: str) -> list[int]:
        ids: Mapping[str, list[int]] = self._config["phoneme_id_map"]
        if self._phoneme_type == "pinyin":
            from edge_runtime.voice.pinyin import pinyin_groups

            symbols = [symbol for group in pinyin_groups(text) for symbol in (*group, "_")]
            return [number for symbol in ("^", *symbols, "$") for number in ids.get(symbol, ())]
        phonemes = text.casefold() if self._phoneme_type == "text" else self._phonemes(text)
        symbols = [symbol for symbol in self._symbol.findall(unicodedata.normalize("NFD", phonemes)) if symbol in ids]
        return [number for symbol in ("^", *symbols) for number in ids[symbol] + ids["_"]] + ids["$"]

    def speak(self, text: str, rate: float = 1.0) -> Iterator[Samples]:
        inputs = self.inputs(normalise(text, self.lang))
        return (np.clip(samples * self._gain, -1, 1) for samples in self.render(inputs, rate))

    def inputs(self, text: str, *, noise: bool = True) -> dict[str, np.ndarray]:
        ids, scales = self.phoneme_ids(text), self._config["inference"]
        feed = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([noise * scales["noise_scale"], scales["length_scale"], noise * scales["noise_w"]], "f"),
        }
        if self._config.get("num_speakers", 1) > 1:
            feed["sid"] = np.array([self._config.get("default_speaker_id", 0)], np.int64)
        return feed

    def render(self, inputs: dict[str, np.ndarray], rate: float = 1.0) -> Iterator[Samples]:
        latent, *rest = self._draw_latent(inputs, rate).items()
        frames = latent[1].shape[-1]
        flowed = np.zeros_like(latent[1])
        start, size, flowed_frames = 0, self._first_frames, 0
        while start < frames:
            stop = frames if frames - start < size + self._vocoder_context else start + size
            if flowed_frames < (needed := min(frames, stop + self._vocoder_context)):
                # The flow is cheap beside its own context: two runs at most.
                needed = frames if start or size > _FIRST_CHUNK_FRAMES else needed
                stretch = slice(flowed_frames, needed)
                flowed[..., stretch] = _run_stretch(self._flow, latent[1], dict(rest), stretch, self._flow_context)
                flowed_frames = needed
            samples = _run_stretch(self._vocoder, flowed, dict(rest), slice(start, stop), self._vocoder_context)
            yield samples.ravel()
            start, size = stop, min(3 * size, self._most_frames)

    def vocoder_inputs(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        from_prior = self._draw_latent(inputs, 1.0)
        _, *others = (tensor.name for tensor in self._vocoder.get_inputs())
        flowed = self._flow.run(None, {tensor.name: from_prior[tensor.name] for tensor in self._flow.get_inputs()})[0]
        return [flowed, *(from_prior[name] for name in others)]

    def _phonemes(self, text: str) -> str:
        """espeak-ng drops the punctuation that tells the voice where to pause, so it gets a clause at a time."""
        voice, clauses, start = self._config["espeak"]["voice"], [], 0
        for match in CLAUSE_END.finditer(text):
            mark = match.group()[0]
            if mark != "." or ends_sentence(text[: match.end()], text[match.end() :], self.lang):
                clauses.append(phonemise(text[start : match.end()], voice) + mark.translate(_PUNCTUATION))
                start = match.end()
        return " ".join(filter(None, [*clauses, phonemise(text[start:], voice)]))

    def _draw_latent(self, inputs: dict[str, np.ndarray], rate: float) -> dict[str, np.ndarray]:
        outputs = self._prior.run(None, inputs)
        # The model's own length scale is rounded up per phoneme and so falls short. Leaving out frames is exact.
        frames = outputs[0].shape[-1]
        kept = (np.arange(np.ceil(frames / rate)) * rate).astype(np.int64).clip(max=frames - 1)
        return {
            output.name: values[..., kept] if values.shape[-1] == frames else values
            for output, values in zip(self._prior.get_outputs(), outputs, strict=True)
        }


def voice_language(config: Mapping[str, Any]) -> str:
    return str(config.get("language", {}).get("family") or config["espeak"]["voice"].partition("-")[0])


def _run_stretch(
    session: Session, values: np.ndarray, from_prior: Mapping[str, np.ndarray], stretch: slice, context: int
) -> np.ndarray:
    """What `session` gives for a stretch of frames, the same as if it had been given them all."""
    frames = values.shape[-1]
    first, last = max(0, stretch.start - context), min(frames, stretch.stop + context)
    main, *others = (tensor.name for tensor in session.get_inputs())
    feed = {main: values} | {name: from_prior[name] for name in others}
    feed = {name: array[..., first:last] if array.shape[-1] == frames else array for name, array in feed.items()}
    output: np.ndarray = session.run(None, feed)[0]
    per_frame = output.shape[-1] // (last - first)
    return output[..., (stretch.start - first) * per_frame : (stretch.stop - first) * per_frame]
