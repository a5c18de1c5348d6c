"""Chat models in GGUF, on llama.cpp. Each stream and direction keeps its own prefix in the KV cache."""

import codecs
import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from edge_runtime.languages import spoken
from edge_runtime.sessions import Compute
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import catalogue
from edge_runtime.text.hypothesis import Unit
from edge_runtime.text.length import length_letters, most_letters
from edge_runtime.text.units import count_words, has_words, separator
from edge_runtime.translator.engine import CUT, Request, evenly_aligned
from edge_runtime.translator.kv_pool import KvPool
from edge_runtime.translator.prompts import question

MODEL = "model.gguf"
KV_BUDGET_MB = 256
_GUESSED_TOKENS = 4


class Llm:
    def __init__(self, artifact: Artifact, compute: Compute, kv_budget_mb: int = KV_BUDGET_MB) -> None:
        from edge_runtime.translator.llama_context import MAX_SEQUENCE_TOKENS, LlamaContext

        details, entry = artifact.manifest.details, catalogue().get(artifact.manifest.name)
        self._model, self._most_tokens = (
            LlamaContext(artifact.folder / MODEL, compute, kv_budget_mb),
            MAX_SEQUENCE_TOKENS,
        )
        self.pool = KvPool(self._model.slots, self._model.forget)
        self._languages: list[str] = details["languages"]
        self._prompt = entry.prompt if entry else "chat"
        self._before, self._after = (self._model.tokens(part, special=True) for part in details["chat"])
        stops = (self._model.tokens(stop, special=True) for stop in details["stops"])
        self._stops = {tokens[0] for tokens in stops if len(tokens) == 1}
        self._lock = threading.Lock()  # there is one context, and streams take turns

    def serves(self, source: str, target: str) -> bool:
        return not self._languages or {spoken(source), spoken(target)} <= set(self._languages)

    def translate(
        self, requests: Sequence[Request], source: str, target: str, *, aligned: bool = False
    ) -> list[list[Unit[str]]]:
        return [self._translate(request, source, target) for request in requests]

    def target_tokens(self, text: str) -> list[str]:
        return list(map(str, self._model.tokens(text)))

    def prompt(self, request: Request, source: str, target: str) -> list[int]:
        """Only the chat's frame is read with `special`, so that nothing said can become a control token."""
        for shorter in (request, replace(request, context=""), replace(request, context="", terms=())):
            asked = self._model.tokens(question(self._prompt, shorter, source, target))
            if len(asked) < self._most_tokens * 2 // 3:
                break
        return [*self._before, *asked[: self._most_tokens * 2 // 3], *self._after]

    def _translate(self, request: Request, source: str, target: str) -> list[Unit[str]]:
        prefix = [int(token) for token in request.prefix]
        prompt = self.prompt(request, source, target) + prefix
        most = self._most_tokens - _GUESSED_TOKENS - len(prompt)
        draft = [int(token) for token in request.draft[: max(0, most - 1)]]
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        tokens, probabilities = list(prefix), [1.0] * len(prefix)
        pieces = [decoder.decode(self._model.piece(token)).replace("\n", " ") for token in prefix]
        room_letters = most_letters(request.text) - length_letters("".join(pieces))
        has_ended = False
        with self._lock:
            for token, probability in islice(
                self._generate((request.stream, source, target), prompt, draft), max(0, most)
            ):
                piece = decoder.decode(self._model.piece(token))
                is_note = "\n" in piece and any(map(has_words, pieces))  # notes come after a break
                has_ended = is_note or token in self._stops or self._model.is_control(token)
                room_letters -= length_letters(piece)
                if has_ended or room_letters < 0:
                    break
                tokens.append(token)
                pieces.append(piece.replace("\n", " "))
                probabilities.append(probability)
        if pieces:
            pieces[0] = separator(".", pieces[0]) + pieces[0]  # every sentence carries the space before it
        units = evenly_aligned(list(map(str, tokens)), pieces, len(prefix), count_words(request.text), probabilities)
        return units if has_ended else [*units, CUT]

    def _generate(self, stream: Hashable, prompt: list[int], draft: list[int]) -> Iterator[tuple[int, float]]:
        """Greedy. Guesses, such as the draft, are run in the same pass and kept up to the first wrong one."""
        tokens: list[int] = []
        slot = self.pool.claim(stream, prompt)

        def run(new: list[int], wanted: int) -> list[np.ndarray]:
            slot.tokens += new
            try:
                return self._model.evaluate(slot.number, len(slot.tokens) - len(new), new, wanted)
            except BaseException:
                self.pool.truncate(slot, 0)
                raise

        def guess(known: list[int]) -> list[int]:
            """Never none, if it can be helped: llama.cpp rounds a lone token's sums in another way."""
            return (list(known) or [0]) if self._model.can_go_back else []

        ahead = guess(draft)
        rows = run([*prompt[len(slot.tokens) :], *ahead], len(ahead) + 1)
        while True:
            logits = rows.pop(0)
            token = int(logits.argmax())
            tokens.append(token)
            yield token, float(1 / np.exp(logits - logits[token]).sum())
            if not rows or token != ahead.pop(0):
                self.pool.truncate(slot, len(prompt) + len(tokens) - 1)
                ahead = guess(_what_followed([*prompt, *draft], tokens))
                rows = run([token, *ahead], len(ahead) + 1)


def _what_followed(earlier: list[int], tokens: list[int]) -> list[int]:
    """What came after the last two tokens, or else the last one, when they were last seen."""
    for size, length in ((2, _GUESSED_TOKENS), (1, 1)):
        for end in range(len(earlier) - 1, size - 1, -1):
            if earlier[end - size : end] == tokens[-size:]:
                return earlier[end : end + length]
    return []
