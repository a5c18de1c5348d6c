"""Whisper's encoder and decoder as ONNX graphs that take audio of any length.

Whisper was trained on 30 s, padded with silence. These graphs compute only the live positions, and attend to stored
keys and values (`padding`) in place of the rest. Attention is laid out as (heads, positions, head size).
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.errors import ModelError
from edge_runtime.recogniser.whisper import DECODER, ENCODER, FFT_SAMPLES, HOP_SAMPLES, MASKED
from edge_runtime.toolchain.checkpoint import Checkpoint, Floats
from edge_runtime.toolchain.graph import MICROSOFT, Graph
from edge_runtime.toolchain.linear import Linears

_BIAS_COLUMNS = 4  # one is needed, and four keep the rows aligned


@dataclass(frozen=True, slots=True)
class Shape:
    width: int
    heads: int
    encoder_layers: int
    decoder_layers: int
    mel_bins: int

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Shape":
        config = checkpoint.config
        if config["encoder_attention_heads"] != config["decoder_attention_heads"] or config.get("scale_embedding"):
            raise ModelError("this Whisper's attention or embeddings differ from every published one")
        keys = ("d_model", "encoder_attention_heads", "encoder_layers", "decoder_layers", "num_mel_bins")
        return cls(*(config[key] for key in keys))

    @property
    def head_size(self) -> int:
        return self.width // self.heads


def mel_filters(bins: int) -> Floats:
    """Slaney's scale and area norm: linear to 1 kHz (15 mel), logarithmic above. Shape (frequencies, bins)."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(MODEL_RATE / 2000) / log_step, bins + 2)
    edges_hz = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    hz = np.fft.rfftfreq(FFT_SAMPLES, 1 / MODEL_RATE)[:, None]
    low, centre, high = edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    triangles = np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


def _scalar(value: float) -> np.ndarray:
    return np.array(value, np.float32)


class _Stack:
    """What the encoder and decoder have in common. With `taps`, queries come out too, for fitting the padding."""

    def __init__(self, path: Path, checkpoint: Checkpoint, linears: Linears) -> None:
        self.graph, self.checkpoint, self.linears, self.shape = Graph(path), checkpoint, linears, Shape.of(checkpoint)

    def parameters(self, *names: str) -> tuple[Floats, Floats]:
        """Several projections as one. The attention's scale is folded into the queries."""
        weights, biases = [], []
        for name in names:
            scale = np.float32(self.shape.head_size**-0.5 if name.endswith("q_proj") else 1)
            weights.append(self.checkpoint[f"{name}.weight"] * scale)
            has_bias = f"{name}.bias" in self.checkpoint
            biases.append(
                self.checkpoint[f"{name}.bias"] * scale if has_bias else np.zeros(len(weights[-1]), np.float32)
            )
        return np.concatenate(weights), np.concatenate(biases)

    def linear(self, x: str, name: str) -> str:
        return self.linears.add(self.graph, name, x, *self.parameters(name))

    def norm(self, x: str, name: str, site: str) -> str:
        gain, shift = self.linears.smooth_norm(site, self.checkpoint[f"{name}.weight"], self.checkpoint[f"{name}.bias"])
        return self.graph.op("LayerNormalization", x, gain, shift, epsilon=1e-5)

    def norm_linear(self, x: str, norm: str, *names: str) -> str:
        return self.linears.add(self.graph, names[0], self.norm(x, norm, names[0]), *self.parameters(*names))

    def gelu(self, x: str) -> str:
        return self.graph.op("Gelu", x, domain=MICROSOFT)

    def feed_forward(self, x: str, layer: str) -> str:
        hidden = self.gelu(self.norm_linear(x, f"{layer}.final_layer_norm", f"{layer}.fc1"))
        return self.graph.op("Add", x, self.linear(hidden, f"{layer}.fc2"))

    def heads(self, x: str, parts: int) -> list[str]:
        g = self.graph
        x = g.op("Transpose", g.op("Reshape", x, g.integers(0, -1, self.shape.head_size)), perm=[1, 0, 2])
        return g.ops("Split", parts, x, axis=0) if parts > 1 else [x]

    def self_projections(self, x: str, layer: str) -> list[str]:
        names = (f"{layer}.self_attn.{part}_proj" for part in "qkv")
        return self.heads(self.norm_linear(x, f"{layer}.self_attn_layer_norm", *names), 3)

    def attend(self, x: str, name: str, query: str, keys: str, values: str, bias: str) -> tuple[str, str]:
        """The residual stream after attention, and the attention's weights."""
        g = self.graph
        weights = g.op("Softmax", g.op("Add", g.op("FusedMatMul", query, keys, transB=1, domain=MICROSOFT), bias))
        mixed = g.op("Reshape", g.op("Transpose", g.op("MatMul", weights, values), perm=[1, 0, 2]), g.integers(0, -1))
        return g.op("Add", x, self.linear(mixed, f"{name}.out_proj")), weights

    def attend_fused(self, x: str, layer: str, padding: str) -> str:
        """Self-attention over the live positions and the padding, in a kernel that never holds all the scores.

        That kernel takes no bias, so each key carries its own in an added column, where the queries have a one.
        """
        g, heads, size = self.graph, self.shape.heads, self.shape.head_size

        def widened(rows: Floats, value: float) -> Floats:
            added = np.full((heads, _BIAS_COLUMNS, *rows.shape[1:]), value, np.float32)
            return np.hstack([rows.reshape(heads, size, *rows.shape[1:]), added]).reshape(-1, *rows.shape[1:])

        site = f"{layer}.self_attn.q_proj"
        query, key, value = (self.parameters(f"{layer}.self_attn.{part}_proj") for part in "qkv")
        weights = [widened(query[0], 0), widened(key[0], 0), value[0]]
        biases = [widened(query[1], 1), widened(key[1], 0), value[1]]
        normed = self.norm(x, f"{layer}.self_attn_layer_norm", site)
        projected = self.linears.add(g, site, normed, np.concatenate(weights), np.concatenate(biases))
        queries, *live = g.ops("Split", 3, projected, g.integers(*map(len, biases)), axis=1)
        keys, values, bias = self.stored_padding(padding)
        bias = g.op("Pad", g.op("Transpose", bias, perm=[0, 2, 1]), g.integers(0, 0, 0, 0, 0, _BIAS_COLUMNS - 1))
        stored = [
            g.op("Flatten", g.op("Transpose", part, perm=[1, 0, 2]))
            for part in (g.op("Concat", keys, bias, axis=2), values)
        ]
        joined = [g.op("Concat", *pair, axis=0) for pair in zip(live, stored, strict=True)]
        batch = [g.op("Unsqueeze", part, g.integers(0)) for part in (queries, *joined)]
        mixed = g.op("MultiHeadAttention", *batch, num_heads=heads, scale=1.0, domain=MICROSOFT)
        return g.op("Add", x, self.linear(g.op("Squeeze", mixed, g.integers(0)), f"{layer}.self_attn.out_proj"))

    def stored(self, name: str, dtype: type = np.float32, heads: int = 0) -> list[str]:
        shape = (heads or self.shape.heads, f"{name}_positions", self.shape.head_size)
        return [self.graph.input(f"{name}_{part}", dtype, shape) for part in ("keys", "values")]

    def stored_bias(self, name: str, dtype: type = np.float32) -> str:
        return self.graph.input(f"{name}_bias", dtype, (self.shape.heads, 1, f"{name}_positions"))

    def stored_padding(self, name: str) -> list[str]:
        parts = (*self.stored(name, np.float16), self.stored_bias(name, np.float16))
        return [self.graph.cast(part, np.float32) for part in parts]

    def with_padding(self, name: str, keys: str, values: str) -> list[str]:
        """Live keys and values followed by the padding's, and a bias that gives each stored one its weight."""
        g = self.graph
        *stored, bias = self.stored_padding(name)
        margins = g.op("Concat", g.integers(0, 0), g.op("Shape", keys, start=1, end=2), g.integers(0, 0, 0), axis=0)
        joined = [g.op("Concat", live, padding, axis=1) for live, padding in zip((keys, values), stored, strict=True)]
        return [*joined, g.op("Pad", bias, margins)]

    def tap(self, name: str, value: str) -> None:
        if self.linears.taps:
            self.graph.output(name, value, np.float32)


def build_encoder(folder: Path, checkpoint: Checkpoint, linears: Linears) -> None:
    """Audio in; each decoder layer's cross-attention keys, values and bias out."""
    stack = _Stack(folder / ENCODER, checkpoint, linears)
    g, shape = stack.graph, stack.shape
    x = _log_mel(g, g.input("audio", np.float32, ["samples"]), shape.mel_bins)
    x = stack.gelu(_convolution(stack, x, "model.encoder.conv1", stride=1))
    x = stack.gelu(_convolution(stack, x, "model.encoder.conv2", stride=2))
    table = checkpoint["model.encoder.embed_positions.weight"].astype(linears.table_type)
    x = g.op("Add", x, g.cast(g.op("Slice", table, g.integers(0), g.op("Shape", x, end=1)), np.float32))
    for index in range(shape.encoder_layers):
        layer = f"model.encoder.layers.{index}"
        if linears.taps or linears.rule(f"{layer}.self_attn.q_proj").format == "half":  # halves are for a GPU
            query, keys, values = stack.self_projections(x, layer)
            padded = stack.with_padding(f"padding{index}", keys, values)
            for part, value in {"queries": query, "keys": padded[0], "values": padded[1]}.items():
                stack.tap(f"self{index}_{part}", value)
            x, _ = stack.attend(x, f"{layer}.self_attn", query, *padded)
        else:
            x = stack.attend_fused(x, layer, f"padding{index}")
        x = stack.feed_forward(x, layer)
    site = "model.encoder.output"
    x = stack.norm(x, "model.encoder.layer_norm", site)
    for index in range(shape.decoder_layers):
        names = [f"model.decoder.layers.{index}.encoder_attn.{part}_proj" for part in "kv"]
        keys, values = stack.heads(linears.add(g, site, x, *stack.parameters(*names)), 2)
        padded = stack.with_padding(f"padding{shape.encoder_layers + index}", keys, values)
        for part, value in zip(("keys", "values", "bias"), padded, strict=True):
            g.output(f"cross{index}_{part}", value, np.float32)
    g.save()


def mel_power(g: Graph, audio: str, bins: int) -> str:
    """The audio comes with half a window of margin at each end. The result is (frames, bins)."""
    angles = 2 * np.pi * np.outer(np.arange(FFT_SAMPLES // 2 + 1), np.arange(FFT_SAMPLES)) / FFT_SAMPLES
    fourier = np.concatenate([np.cos(angles), np.sin(angles)]) * np.hanning(FFT_SAMPLES + 1)[:-1]
    signal = g.op("Reshape", audio, g.integers(1, 1, -1))
    parts = g.op("Conv", signal, fourier[:, None].astype(np.float32), strides=[HOP_SAMPLES])
    squares = g.op("Transpose", g.op("Squeeze", g.op("Mul", parts, parts), g.integers(0)))
    return g.op("MatMul", squares, np.tile(mel_filters(bins), (2, 1)))


def _log_mel(g: Graph, audio: str, bins: int) -> str:
    log = g.op("Mul", g.op("Log", g.op("Max", mel_power(g, audio, bins), _scalar(1e-10))), _scalar(1 / np.log(10)))
    log = g.op("Max", log, g.op("Sub", g.op("ReduceMax", log), _scalar(8)))
    return g.op("Mul", g.op("Add", log, _scalar(4)), _scalar(0.25))


def _convolution(stack: _Stack, x: str, name: str, stride: int) -> str:
    """Three frames side by side through a matrix product, which can be quantised where a convolution cannot."""
    g, (weight, bias) = stack.graph, stack.parameters(name)
    padded = g.op("Pad", x, g.integers(1, 0, 1, 0))
    bounds = ((0, -2), (1, -1), (2, np.iinfo(np.int64).max))
    shifted = [g.op("Slice", padded, *map(g.integers, (start, stop, 0, stride))) for start, stop in bounds]
    flat = weight.transpose(0, 2, 1).reshape(len(weight), -1)
    return stack.linears.add(g, name, g.op("Concat", *shifted, axis=1), flat, bias)


def build_decoder(
    folder: Path, checkpoint: Checkpoint, linears: Linears, suppressed: list[int], alignment_heads: list[list[int]]
) -> None:
    """Any number of tokens in. Out: log-probabilities for the rows in `scored`, and where each row looked."""
    stack = _Stack(folder / DECODER, checkpoint, linears)
    g, shape = stack.graph, stack.shape
    tokens, scored = g.input("tokens", np.int64, ["tokens"]), g.input("scored", np.int64, ["scored"])
    positions, mask = g.input("positions", np.int64, ["tokens"]), g.input("mask", np.float32, ["tokens", "seen"])
    self_heads = checkpoint.pruning.decoder_heads(shape.heads)
    past = [stack.stored(f"past{index}", heads=self_heads) for index in range(shape.decoder_layers)]
    embeddings = linears.shared_table(g, "model.decoder.embed_tokens", checkpoint["model.decoder.embed_tokens.weight"])
    table = checkpoint["model.decoder.embed_positions.weight"].astype(linears.table_type)
    x = g.op("Add", embeddings.rows(tokens), g.cast(g.op("Gather", table, positions), np.float32))
    aligned = []
    for index in range(shape.decoder_layers):
        layer = f"model.decoder.layers.{index}"
        query, *new = stack.self_projections(x, layer)
        keys, values = (g.op("Concat", *pair, axis=1) for pair in zip(past[index], new, strict=True))
        g.output(f"next{index}_keys", keys, np.float32)
        g.output(f"next{index}_values", values, np.float32)
        x, _ = stack.attend(x, f"{layer}.self_attn", query, keys, values, mask)
        (query,) = stack.heads(
            stack.norm_linear(x, f"{layer}.encoder_attn_layer_norm", f"{layer}.encoder_attn.q_proj"), 1
        )
        stack.tap(f"cross{index}_queries", query)
        keys, values = stack.stored(f"cross{index}")
        x, weights = stack.attend(x, f"{layer}.encoder_attn", query, keys, values, stack.stored_bias(f"cross{index}"))
        if heads := [head for at_layer, head in alignment_heads if at_layer == index]:
            aligned.append(g.op("Gather", weights, g.integers(*heads)))
        x = stack.feed_forward(x, layer)
    g.output("attention", g.op("ReduceMean", g.op("Concat", *aligned, axis=0), axes=[0], keepdims=0), np.float32)
    bias = np.zeros(checkpoint.config["vocab_size"], np.float32)
    bias[suppressed] = MASKED
    x = stack.norm(g.op("Gather", x, scored), "model.decoder.layer_norm", "model.decoder.embed_tokens")
    if kept := checkpoint.pruning.tokens:
        columns = np.full(len(bias), len(kept))  # every pruned token reads one added column
        columns[kept] = np.arange(len(kept))
        output_layer = linears.shared_table(
            g, "model.decoder.embed_tokens", checkpoint["model.decoder.embed_tokens.weight"][kept]
        )
        scores = g.op(
            "Pad", g.op("LogSoftmax", output_layer.project(x, bias[kept])), g.integers(0, 0, 0, 1), _scalar(MASKED)
        )
        scores = g.op("Gather", scores, columns, axis=1)
    else:
        scores = g.op("LogSoftmax", embeddings.project(x, bias))
    g.output("log_probabilities", scores, np.float32)
    g.save()
