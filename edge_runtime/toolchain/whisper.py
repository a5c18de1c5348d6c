"""A Whisper checkpoint to an artifact: float graphs first, which then calibrate the padding and the quantised ones."""

import base64
import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.profiles import usable_cpus
from edge_runtime.recogniser import whisper
from edge_runtime.recogniser.whisper import FULL_POSITIONS, POSITION_SAMPLES, Encoded, Whisper
from edge_runtime.sessions import Compute, Session
from edge_runtime.toolchain.checkpoint import Checkpoint, Floats
from edge_runtime.toolchain.job import Tell
from edge_runtime.toolchain.linear import INPUT_TAP, InputSpool, Linears, Rule
from edge_runtime.toolchain.padding import exact_padding, fit_padding
from edge_runtime.toolchain.speech import Clip
from edge_runtime.toolchain.whisper_graphs import Shape, build_decoder, build_encoder

_MULTILINGUAL_VOCABULARY = 51865
_QUERIES_PER_CLIP = 48
_PADDING_LENGTHS = 15  # one padding for every two seconds of window
_PADDING_SPEECH_SAMPLES = MODEL_RATE * 5 // 4
_MAX_CLIP_TOKENS = 60


def write_vocabulary(checkpoint: Checkpoint, out: Path) -> None:
    if tokenizer := checkpoint.read_json("tokenizer.json", required=False):
        ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    else:
        ids = checkpoint.read_json("vocab.json") | checkpoint.read_json("added_tokens.json")
    special = {token[2:-2]: n for token, n in ids.items() if token.startswith("<|") and token[2:-2].isalpha()}
    special["nospeech"] = special["notimestamps"] - 1  # called nocaptions in older checkpoints
    # Byte-level BPE writes printable bytes as themselves, and the others as characters from U+0100 on.
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + n): byte for n, byte in enumerate(others)}
    by_id = {number: token for token, number in ids.items()}
    tokens = [base64.b64encode(bytes(map(byte_of.__getitem__, by_id.get(n, "")))) for n in range(special["endoftext"])]
    multilingual = checkpoint.config["vocab_size"] >= _MULTILINGUAL_VOCABULARY
    stored = {"tokens": [token.decode() for token in tokens], "special": special, "multilingual": multilingual}
    (out / whisper.VOCABULARY).write_text(json.dumps(stored), encoding="utf-8")


def alignment_heads(checkpoint: Checkpoint) -> list[list[int]]:
    """The heads that follow the audio. If a model lists none, or its teacher's, its upper half serves."""
    shape = Shape.of(checkpoint)
    listed = checkpoint.read_json("generation_config.json", required=False).get("alignment_heads") or []
    if listed and all(layer < shape.decoder_layers and head < shape.heads for layer, head in listed):
        return list(listed)
    return [
        [layer, head] for layer in range(shape.decoder_layers // 2, shape.decoder_layers) for head in range(shape.heads)
    ]


def convert_whisper(
    checkpoint: Checkpoint, out: Path, scratch: Path, recipe: dict[str, Any], clips: Sequence[Clip], tell: Tell
) -> None:
    """Leaves the float model in `scratch`, for the gate to compare with."""
    rules = list(map(Rule.from_recipe, recipe.get("layers", ())))
    tell("building the float graphs")
    write_graphs(checkpoint, scratch, Linears(taps=True))
    write_vocabulary(checkpoint, scratch)
    tell("calibrating")
    linears = Linears(rules, InputSpool(scratch))
    np.save(
        scratch / whisper.PADDING, _calibrate(scratch, Shape.of(checkpoint), clips, linears, recipe["padding_slots"])
    )
    tell("quantising")
    write_graphs(checkpoint, out, linears)
    for name in (whisper.VOCABULARY, whisper.PADDING):
        shutil.copyfile(scratch / name, out / name)


def write_graphs(checkpoint: Checkpoint, out: Path, linears: Linears) -> None:
    generation = checkpoint.config | checkpoint.read_json("generation_config.json", required=False)
    suppressed = [
        token for token in generation.get("suppress_tokens") or () if token < checkpoint.config["eos_token_id"]
    ]
    build_encoder(out, checkpoint, linears)
    build_decoder(out, checkpoint, linears, suppressed, alignment_heads(checkpoint))


def _run_named(session: Session, feed: dict[str, np.ndarray]) -> dict[str, Floats]:
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


def _calibrate(folder: Path, shape: Shape, clips: Sequence[Clip], linears: Linears, slots: int) -> np.ndarray:
    """Spool what `linears` needs, and return the paddings: (lengths, layers, heads, slots, key + value + bias)."""
    model = Whisper(folder, Compute(usable_cpus()), pack_weights=False)
    layers = [f"self{n}" for n in range(shape.encoder_layers)] + [f"cross{n}" for n in range(shape.decoder_layers)]
    speech_then_silence = np.zeros(FULL_POSITIONS * POSITION_SAMPLES, np.float32)
    speech = clips[0].samples[:_PADDING_SPEECH_SAMPLES]
    speech_then_silence[: len(speech)] = speech
    feed = whisper.encoder_feed(speech_then_silence, model.no_padding)
    taps = _run_named(model.encoder, feed)
    silence = [exact_padding(taps[f"{layer}_keys"], taps[f"{layer}_values"]).astype(np.float16) for layer in layers]
    random, queries, log_totals = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for clip in clips:
        del taps  # the last pass's, which are as large as the model
        samples = whisper.with_tail(clip.samples)
        positions = len(samples) // POSITION_SAMPLES
        taps = _run_named(model.encoder, whisper.encoder_feed(samples, [layer[:, positions:] for layer in silence]))
        encoded = Encoded({name: taps[name] for name in model.cross_names}, positions)
        inputs = whisper.decoder_feed(_transcript(model, encoded, clip), [0])
        taps |= _run_named(model.decoder, inputs | model.no_past | encoded.cross_attention)
        for name in taps:
            if name.endswith(INPUT_TAP):
                linears.observe(name.removesuffix(INPUT_TAP), taps[name])
        for layer in layers:
            chosen = taps[f"{layer}_queries"]
            queries[layer].append(chosen[:, random.integers(chosen.shape[1], size=_QUERIES_PER_CLIP)])
            scores = queries[layer][-1] @ taps[f"{layer}_keys"].transpose(0, 2, 1)
            log_totals[layer].append(np.logaddexp.reduce(scores, axis=2))
    firsts = [FULL_POSITIONS * (n + 1) // _PADDING_LENGTHS for n in range(_PADDING_LENGTHS)]
    fitted = [
        [
            fit_padding(head.astype(np.float32), asked, totals, firsts, slots)
            for head, asked, totals in zip(exact, np.hstack(queries[layer]), np.hstack(log_totals[layer]), strict=True)
        ]
        for layer, exact in zip(layers, silence, strict=True)
    ]
    return np.ascontiguousarray(np.array(fitted, np.float16).transpose(2, 0, 1, 3, 4))


def _transcript(model: Whisper, encoded: Encoded, clip: Clip) -> list[int]:
    vocabulary = model.vocabulary
    start = vocabulary.start_tokens(clip.lang, translating=False)
    if clip.text:
        return start + vocabulary.encode(f" {clip.text}")
    return start + model.decode(encoded, start, [], [], max_new_tokens=_MAX_CLIP_TOKENS).tokens
