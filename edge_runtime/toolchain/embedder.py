"""Resemblyzer's voice encoder as an ONNX graph: mel power, three LSTM layers, and a projection."""

from pathlib import Path

import numpy as np

from edge_runtime.audio.samples import resample
from edge_runtime.data import starter_phrases
from edge_runtime.languages import ENGLISH
from edge_runtime.sessions import lstm_gates
from edge_runtime.speakers.embedder import GRAPH, Embedder
from edge_runtime.toolchain.checkpoint import index_pickle
from edge_runtime.toolchain.graph import Graph
from edge_runtime.toolchain.whisper_graphs import mel_power
from edge_runtime.voice.espeak import EspeakVoice

_MEL_BINS, _LAYERS = 40, 3


def convert_embedder(source: Path, folder: Path) -> None:
    tensors, g = index_pickle(source, within="model_state"), Graph(folder / GRAPH)

    def gates(name: str) -> np.ndarray:
        return lstm_gates(tensors[name]())

    x = g.op("Unsqueeze", mel_power(g, g.input("audio", np.float32, ["samples"]), _MEL_BINS), g.integers(1))
    for layer in range(_LAYERS):
        inner, outer = (gates(f"lstm.weight_{part}_l{layer}") for part in ("hh", "ih"))
        bias = np.hstack([gates(f"lstm.bias_{part}_l{layer}") for part in ("ih", "hh")])
        every, last = g.ops("LSTM", 2, x, outer, inner, bias, hidden_size=inner.shape[-1])
        x = g.op("Squeeze", every, g.integers(1))
    projected = g.op("MatMul", last, np.ascontiguousarray(tensors["linear.weight"]().T))
    g.output("vector", g.op("Relu", g.op("Add", projected, tensors["linear.bias"]())), np.float32)
    g.save()


def separation(embedder: Embedder) -> float:
    """How much more alike two sentences are in one voice than in two."""
    voices = EspeakVoice(ENGLISH, "m3"), EspeakVoice(ENGLISH, "f4")
    (first, second), (_, other) = (
        [
            embedder.embed(resample(np.concatenate(list(voice.speak(text))), voice.sample_rate))
            for text in starter_phrases()[ENGLISH][:2]
        ]
        for voice in voices
    )
    return round(float(first @ second - first @ other), 3)
