"""Chat models in GGUF, on llama.cpp."""

import codecs
import threading
from collections.abc import Sequence
from itertools import islice
from typing import Any

from edge_runtime.errors import ModelError
from edge_runtime.extras import require
from edge_runtime.languages import NAMES, spoken
from edge_runtime.sessions import Compute
from edge_runtime.store.artifact import Artifact
from edge_runtime.text.hypothesis import Unit
from edge_runtime.text.units import count_words, separator
from edge_runtime.translator.engine import Request, evenly_aligned

MODEL = "model.gguf"
CONTEXT_TOKENS = 2048
_INSTRUCTION = (
    "Translate the following text into {target}. Note that you should only output the translated result without any "
    "additional explanation:\n\n"
)


def open_llama(path: Any, compute: Compute, **options: Any) -> Any:
    require("llm")
    from llama_cpp import Llama

    threads: dict[str, Any] = {"n_threads": compute.threads, "n_threads_batch": compute.threads}
    try:
        return Llama(str(path), n_gpu_layers=-(compute.device != "cpu"), verbose=False, **threads, **options)
    except ValueError as error:
        raise ModelError(f"llama.cpp cannot load {path}") from error


class Llm:
    def __init__(self, artifact: Artifact, compute: Compute) -> None:
        details = artifact.manifest.details
        self._model = open_llama(artifact.folder / MODEL, compute, n_ctx=CONTEXT_TOKENS)
        self._languages: list[str] = details["languages"]
        self._before, self._after = (self._tokens(part, special=True) for part in details["chat"])
        stops = (self._tokens(stop, special=True) for stop in details["stops"])
        self._stops = {tokens[0] for tokens in stops if len(tokens) == 1}
        self._lock = threading.Lock()  # there is one context, and streams take turns

    def serves(self, source: str, target: str) -> bool:
        return not self._languages or {spoken(source), spoken(target)} <= set(self._languages)

    def translate(
        self, requests: Sequence[Request], source: str, target: str, *, aligned: bool = False
    ) -> list[list[Unit[str]]]:
        with self._lock:
            return [self._translate(request, target) for request in requests]

    def _tokens(self, text: str, *, special: bool = False) -> list[int]:
        """Only the chat's frame is read with `special`, so that nothing said can become a control token."""
        return list(self._model.tokenize(text.encode(), add_bos=False, special=special))

    def _translate(self, request: Request, target: str) -> list[Unit[str]]:
        question = self._tokens(_INSTRUCTION.format(target=NAMES[target]) + request.text)
        tokens = [int(token) for token in request.prefix]
        prompt = [*self._before, *question, *self._after, *tokens]
        budget = min(CONTEXT_TOKENS - len(prompt), 4 * len(self._tokens(request.text)) + 10 - len(tokens))
        for token in islice(self._model.generate(prompt, top_k=1, temp=0), max(0, budget)):
            if token in self._stops or (
                tokens and b"\n" in self._model.detokenize([token])
            ):  # notes come after a break
                break
            tokens.append(token)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        pieces = [decoder.decode(self._model.detokenize([token])) for token in tokens]
        if pieces:
            pieces[0] = separator(".", pieces[0]) + pieces[0]  # every sentence carries the space before it
        return evenly_aligned(list(map(str, tokens)), pieces, len(request.prefix), count_words(request.text))
