"""A voice as a direction in space. The graph is made in `toolchain.embedder`."""

from pathlib import Path

import numpy as np

from edge_runtime.events import Samples
from edge_runtime.sessions import Compute, open_session

GRAPH = "embedder.onnx"
_LEVEL = 10 ** (-26 / 20)  # the model reads plain power, so loudness would pass for another voice


class Embedder:
    def __init__(self, folder: Path, compute: Compute) -> None:
        self._session = open_session(folder / GRAPH, compute)

    def embed(self, samples: Samples) -> np.ndarray:
        levelled = samples * np.float32(_LEVEL / (np.sqrt(np.mean(samples**2)) + 1e-9))
        (vector,) = self._session.run(None, {"audio": levelled})
        return np.asarray(vector.ravel() / (np.linalg.norm(vector) + 1e-9))
