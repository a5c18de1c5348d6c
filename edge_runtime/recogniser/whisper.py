"""Whisper on onnxruntime, without its 30 second window. The graphs are made in `toolchain.whisper_graphs`."""

import base64
import codecs
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.events import Samples
from edge_runtime.languages import ENGLISH, NAMES, spoken
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.sessions import Compute, open_session, run
from edge_runtime.text.units import has_words

ENCODER, DECODER, PADDING, VOCABULARY = "encoder.onnx", "decoder.onnx", "padding.npy", "vocabulary.json"
FFT_SAMPLES, HOP_SAMPLES = 400, 160
POSITION_SAMPLES = 2 * HOP_SAMPLES
POSITION_S = POSITION_SAMPLES / MODEL_RATE
FULL_POSITIONS = 1500
TAIL_SAMPLES = MODEL_RATE // 2  # of zeros, so that the end of the audio looks as it would in a full window
MAX_TOKENS = 448
MASKED = -1e4
_MAX_TOKENS_PER_S = 16  # Whisper spells some scripts out byte by byte
# Without an example, Whisper mixes the two scripts and leaves out the punctuation that ends sentences.
_STYLE_PROMPTS = {"zh": "以下是普通话的句子，请看。", "zh-Hant": "以下是普通話的句子，請看。"}
_MIN_SHARE_TO_GO_ON = 0.25
_NON_LATIN = re.compile(rb"[\xce-\xe0\xe3-\xf4]")  # UTF-8 lead bytes
_PEAK_WIDTH = 5  # positions
Feed = dict[str, Any]  # arrays, or on a GPU onnxruntime's handles to them
_WORDS = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""


@dataclass(frozen=True, slots=True)
class Encoded:
    cross_attention: Feed
    live_positions: int


@dataclass(frozen=True, slots=True)
class Decoded:
    """The forced tokens and those that follow."""

    tokens: list[int]
    times_s: list[float]  # where the model looked while it chose each token
    probabilities: list[float]
    no_speech_probability: float
    swayed: list[int] = field(default_factory=list)  # the places of tokens that only a glossary's bonus chose


def encoder_feed(samples: Samples, padding: Iterable[np.ndarray]) -> Feed:
    """`padding` is (layers, heads, slots, key + value + bias)."""
    feed = {"audio": np.pad(samples, (FFT_SAMPLES // 2, FFT_SAMPLES // 2 - HOP_SAMPLES), "reflect")}
    for index, layer in enumerate(padding):
        head_size = layer.shape[-1] // 2
        feed[f"padding{index}_keys"] = layer[..., :head_size]
        feed[f"padding{index}_values"] = layer[..., head_size:-1]
        feed[f"padding{index}_bias"] = layer[:, None, :, -1]
    return feed


def decoder_feed(tokens: Sequence[int], scored: Sequence[int], in_use: Sequence[bool] = ()) -> Feed:
    """`in_use` says which of the cached tokens these follow."""
    cached = np.tile(np.array(in_use, bool), (len(tokens), 1))
    is_seen = np.hstack([cached, np.tri(len(tokens), dtype=bool)])
    return {
        "tokens": np.array(tokens, np.int64),
        "scored": np.array(scored, np.int64),
        "positions": sum(in_use) + np.arange(len(tokens), dtype=np.int64),
        "mask": np.where(is_seen, np.float32(0), np.float32(MASKED)),
    }


def most_tokens(voiced_s: float) -> int:
    return round(_MAX_TOKENS_PER_S * (voiced_s + 1))


def with_tail(samples: Samples) -> Samples:
    return np.pad(samples, (0, TAIL_SAMPLES + -len(samples) % POSITION_SAMPLES))


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        stored = json.loads((folder / VOCABULARY).read_bytes())
        self._token_bytes = [base64.b64decode(token) for token in stored["tokens"]]
        self.special: dict[str, int] = stored["special"]
        self.end = self.special["endoftext"]
        self.is_multilingual: bool = stored["multilingual"]

    def start_tokens(self, lang: str, *, translating: bool, context: Sequence[int] = ()) -> list[int]:
        task = [spoken(lang), "translate" if translating else "transcribe"] if self.is_multilingual else []
        lead = [self.special["startofprev"], *context] if context else []
        return lead + [self.special[name] for name in ("startoftranscript", *task, "notimestamps")]

    def prompt(self, source: str, lang: str) -> list[int]:
        """The start tokens for writing speech in `source` as `lang`, after an example of the style if one helps."""
        style = self.encode(_STYLE_PROMPTS[lang]) if lang in _STYLE_PROMPTS else []
        return self.start_tokens(source, translating=lang != source, context=style)

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """Each token's text. A character that is split across tokens appears with the last of them."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return [decoder.decode(self._token_bytes[token]) for token in tokens]

    @cached_property
    def non_latin(self) -> np.ndarray:
        """A bias against other scripts. Translating, Whisper otherwise copies the words that it cannot translate."""
        barred = [bool(_NON_LATIN.search(token)) for token in self._token_bytes]
        return np.where([*barred, False], np.float32(-np.inf), np.float32(0))

    def encode(self, text: str) -> list[int]:
        return list(self._encoding.encode_ordinary(text))

    @cached_property
    def _encoding(self) -> Any:
        import tiktoken

        ranks = {token: rank for rank, token in enumerate(self._token_bytes)}
        return tiktoken.Encoding("whisper", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={})


class Whisper:
    def __init__(self, folder: Path, compute: Compute, *, pack_weights: bool = True) -> None:
        """Packed weights are faster. Unpacked ones stay mapped from their file, which suits a large float model."""
        self._folder, self._device, self.vocabulary = folder, compute.device, Vocabulary(folder)
        self.encoder, self.decoder = (
            open_session(folder / name, compute, frugal=not pack_weights) for name in (ENCODER, DECODER)
        )
        inputs = {tensor.name: tensor.shape for tensor in self.decoder.get_inputs()}
        (self_heads, _, head_size), heads = inputs["past0_keys"], inputs["cross0_keys"][0]
        self.cross_names = [name for name in inputs if name.startswith("cross")]
        self._cross_bias_names = [name for name in self.cross_names if name.endswith("_bias")]
        self._cross_state_names = [name for name in self.cross_names if not name.endswith("_bias")]
        self.no_past = {
            name: np.zeros((self_heads, 0, head_size), np.float32) for name in inputs if name.startswith("past")
        }
        layers = sum(tensor.name.endswith("_bias") for tensor in self.encoder.get_inputs())
        self.no_padding = np.zeros((layers, heads, 0, 2 * head_size + 1), np.float16)
        self._next_names = [name.replace("past", "next") for name in self.no_past]

    @cached_property
    def _paddings(self) -> Any:
        return np.load(self._folder / PADDING, mmap_mode="r")

    @cached_property
    def _silence(self) -> Encoded:
        return self.encode(np.zeros(MODEL_RATE, np.float32))

    def knows(self, lang: str) -> bool:
        return spoken(lang) in self.vocabulary.special if self.vocabulary.is_multilingual else lang == ENGLISH

    @cached_property
    def spoken_languages(self) -> list[str]:
        """All that it knows, with a language of two scripts counted once."""
        return [lang for lang in NAMES if lang == spoken(lang) and self.knows(lang)]

    def warm_up(self) -> None:
        start = self.vocabulary.start_tokens(ENGLISH, translating=False)
        self.decode(self._silence, start, [], [], max_new_tokens=2)

    def encode(self, samples: Samples, padding: np.ndarray | None = None) -> Encoded:
        samples = with_tail(samples)
        positions = len(samples) // POSITION_SAMPLES
        if padding is None:  # each stands for the silence that follows windows up to some length
            padding = self._paddings[(positions - 1) * len(self._paddings) // FULL_POSITIONS]
        read, kept = self._cross_bias_names, self._cross_state_names
        outputs = run(self.encoder, encoder_feed(samples, padding), read, kept, self._device)
        return Encoded(dict(zip([*read, *kept], outputs, strict=True)), positions)

    def decode(
        self,
        encoded: Encoded,
        start: Sequence[int],
        forced: Sequence[int],
        draft: Sequence[int],
        *,
        max_new_tokens: int,
        until_s: float = float("inf"),
        at_least_s: float = 0.0,
        bias: np.ndarray | None = None,
        terms: TermTree | None = None,
    ) -> Decoded:
        """Greedy decoding after `forced`, to the end of the text or the first token that looks beyond `until_s`.

        The text does not end before a word has reached `at_least_s`, provided that some way to go on stands out.
        `draft` only saves time: it is checked in one pass, and decoding goes on from its first wrong token.
        """
        known, end = len(start) + len(forced), self.vocabulary.end
        max_new_tokens = max(0, min(max_new_tokens, MAX_TOKENS - known))
        draft = list(draft[:max_new_tokens])
        opening = list(start).index(self.vocabulary.special["startoftranscript"])
        scored = [opening, *range(known - 1, known + len(draft))]
        scores, attention, past = self._step(encoded, decoder_feed([*start, *forced, *draft], scored), self.no_past)
        in_use: list[bool] = []  # by cached token: those of a rejected draft stay in the cache, masked
        no_speech = float(np.exp(scores[0, self.vocabulary.special["nospeech"]]))
        times_s = _peak_times_s(attention[len(start) - 1 :], encoded.live_positions)
        rows = list(zip(scores[1:], times_s[len(forced) :], strict=True))
        decoded = Decoded(list(forced), times_s[: len(forced)], [1.0] * len(forced), no_speech)
        for count in range(max_new_tokens):
            row, time_s = rows.pop(0)
            row = row[: end + 1] if bias is None else row[: end + 1] + bias
            choice = terms.boosted(row, decoded.tokens) if terms else row
            token = int(choice[: end + bool(decoded.tokens)].argmax())  # as in Whisper's own decoder, never empty
            probability = float(np.exp(row[token]))
            if token == end and self._heard_until_s(decoded) < at_least_s:
                other = int(row[:end].argmax())
                share = float(1 / np.exp(row[:end] - row[other]).sum())
                token, probability = (other, share) if share >= _MIN_SHARE_TO_GO_ON else (token, probability)
            if token == end:
                break
            if terms and token != row[:end].argmax():
                decoded.swayed.append(len(decoded.tokens))
            decoded.tokens.append(token)
            decoded.times_s.append(time_s)
            decoded.probabilities.append(probability)
            if time_s > until_s or count + 1 == max_new_tokens:
                break
            if not rows or token != draft[count]:
                in_use = [*in_use, True] if in_use else [at < known + count for at in range(known + len(draft))]
                scores, attention, past = self._step(encoded, decoder_feed([token], [0], in_use), past)
                rows = [(scores[0], _peak_times_s(attention, encoded.live_positions)[0])]
        return decoded

    def languages(self, samples: Samples, candidates: Sequence[str]) -> dict[str, float]:
        """How likely each of the candidates is to be the language spoken."""
        level = np.float32(0.5 / max(1e-3, float(np.abs(samples).max())))
        return self._languages(self.encode(samples * level), candidates)

    def languages_within(
        self, encoded: Encoded, from_s: float, to_s: float, candidates: Sequence[str]
    ) -> dict[str, float]:
        """The same for a stretch of encoded audio. It costs one decoder step, and the audio around it sways it."""
        times_s = np.arange(encoded.live_positions) * POSITION_S
        hidden = np.flatnonzero((times_s < from_s) | (times_s > to_s))
        cross_attention = dict(encoded.cross_attention)
        for name in self._cross_bias_names:
            cross_attention[name] = cross_attention[name].copy()
            cross_attention[name][..., hidden] = MASKED
        return self._languages(Encoded(cross_attention, encoded.live_positions), candidates)

    def _languages(self, encoded: Encoded, candidates: Sequence[str]) -> dict[str, float]:
        special = self.vocabulary.special
        (scores,) = self.score(encoded, [special["startoftranscript"]], [])
        chosen = scores[[special[spoken(lang)] for lang in candidates]]
        chances = np.exp(chosen - chosen.max())
        return dict(zip(candidates, map(float, chances / chances.sum()), strict=True))

    def probabilities(self, encoded: Encoded, start: Sequence[int], tokens: Sequence[int]) -> list[float]:
        """How likely the model finds each of `tokens`, given those before it."""
        scores = self.score(encoded, start, tokens[:-1])
        return list(map(float, np.exp(scores[np.arange(len(tokens)), tokens])))

    def probabilities_in_silence(self, start: Sequence[int], tokens: Sequence[int]) -> list[float]:
        return self.probabilities(self._silence, start, tokens)

    def score(self, encoded: Encoded, start: Sequence[int], tokens: Sequence[int]) -> Any:
        """The log-probabilities of every token, at each of `tokens` and after the last."""
        scored = list(range(len(start) - 1, len(start) + len(tokens)))
        return self._step(encoded, decoder_feed([*start, *tokens], scored), self.no_past)[0]

    def _heard_until_s(self, decoded: Decoded) -> float:
        pieces = self.vocabulary.pieces(decoded.tokens)
        return max(
            (time_s for piece, time_s in zip(pieces, decoded.times_s, strict=True) if has_words(piece)), default=0.0
        )

    def _step(self, encoded: Encoded, feed: Feed, past: Feed) -> tuple[Any, Any, Feed]:
        feed, read = feed | past | encoded.cross_attention, ("log_probabilities", "attention")
        scores, attention, *grown = run(self.decoder, feed, read, self._next_names, self._device)
        return scores, attention, dict(zip(past, grown, strict=True))


def _peak_times_s(attention: np.ndarray, live_positions: int) -> list[float]:
    """Summed over a few positions, since a lone spike is more often a resting place than a sound."""
    totals = np.sqrt(attention[:, :live_positions]).cumsum(axis=1)
    peaks = (totals[:, _PEAK_WIDTH:] - totals[:, :-_PEAK_WIDTH]).argmax(axis=1) + (_PEAK_WIDTH + 1) / 2
    return list(map(float, peaks * POSITION_S))
