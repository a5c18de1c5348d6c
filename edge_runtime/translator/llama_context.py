"""A GGUF model on llama.cpp's C interface. Its `Llama` class keeps only one sequence."""

import ctypes
import logging
import math
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp as c
import numpy as np

from edge_runtime.errors import ModelError
from edge_runtime.sessions import Compute

MAX_SEQUENCE_TOKENS = 1536
_MIN_SLOTS, _MAX_SLOTS = 2, 16
_BATCH_TOKENS = 256
_NOT_TEXT = c.LLAMA_TOKEN_ATTR_CONTROL | c.LLAMA_TOKEN_ATTR_USER_DEFINED


class LlamaContext:
    def __init__(self, path: Path, compute: Compute, budget_mb: int) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)  # the library prints nothing
        c.llama_backend_init()
        loading = c.llama_model_default_params()
        loading.n_gpu_layers = 0 if compute.device == "cpu" else 999
        model: Any = c.llama_model_load_from_file(os.fsencode(path), loading)
        if not model:
            raise ModelError(f"llama.cpp cannot load {path}")
        fitting = budget_mb * 2**20 // (_kv_bytes_per_token(model) * MAX_SEQUENCE_TOKENS)
        self.slots = max(_MIN_SLOTS, min(_MAX_SLOTS, fitting))
        options = c.llama_context_default_params()
        options.n_ctx, options.n_seq_max = self.slots * MAX_SEQUENCE_TOKENS, self.slots
        # Either of these would make the sums, and so the text, depend on what was cached and how it was batched.
        options.kv_unified = False
        if compute.device == "cpu":
            options.flash_attn_type = c.LLAMA_FLASH_ATTN_TYPE_DISABLED
        options.n_batch = options.n_ubatch = _BATCH_TOKENS
        options.n_threads = options.n_threads_batch = compute.threads
        self._context: Any = c.llama_init_from_model(model, options)
        self._batch = c.llama_batch_init(_BATCH_TOKENS, 0, 1)
        weakref.finalize(self, _free, self._batch, self._context, model)
        if not self._context:
            raise ModelError(f"llama.cpp has no memory for {path}")
        self._vocabulary: Any = c.llama_model_get_vocab(model)
        self._memory: Any = c.llama_get_memory(self._context)
        self._width = c.llama_vocab_n_tokens(self._vocabulary)
        self.can_go_back = not (c.llama_model_is_recurrent(model) or c.llama_model_is_hybrid(model))

    def tokens(self, text: str, *, special: bool = False) -> list[int]:
        """Without `special`, nothing becomes a control token. llama.cpp would still let through such as `<think>`."""
        data = text.encode(errors="replace")
        buffer = (c.llama_token * (len(data) + 2))()
        tokens = buffer[: c.llama_tokenize(self._vocabulary, data, len(data), buffer, len(buffer), False, special)]
        if special or len(text) == 1:
            return list(tokens)
        return [plain for token in tokens for plain in self._spelt_out(token)]

    def piece(self, token: int) -> bytes:
        buffer = ctypes.create_string_buffer(512)
        size = c.llama_token_to_piece(self._vocabulary, c.llama_token(token), buffer, len(buffer), 0, True)
        return buffer.raw[:size]

    def is_control(self, token: int) -> bool:
        return bool(c.llama_vocab_get_attr(self._vocabulary, token) & _NOT_TEXT and self.piece(token).strip())

    def forget(self, number: int, position: int) -> bool:
        return bool(c.llama_memory_seq_rm(self._memory, number, position, -1))

    def evaluate(self, number: int, position: int, tokens: Sequence[int], wanted: int) -> list[np.ndarray]:
        """Run `tokens` in a sequence, and give the logits after each of the last `wanted`."""
        batch, rows = self._batch, []
        size = math.ceil(len(tokens) / math.ceil(len(tokens) / _BATCH_TOKENS))  # no token is left to go alone
        for first in range(0, len(tokens), size):
            part = tokens[first : first + size]
            batch.n_tokens = len(part)
            scored = range(max(0, len(tokens) - wanted - first), len(part))
            for at, token in enumerate(part):
                batch.token[at], batch.pos[at], batch.logits[at] = token, position + first + at, at in scored
                batch.n_seq_id[at], batch.seq_id[at][0] = 1, number
            if status := c.llama_decode(self._context, batch):
                raise ModelError(f"llama.cpp failed with status {status}")
            pointers = (c.llama_get_logits_ith(self._context, at) for at in scored)
            rows += [np.ctypeslib.as_array(pointer, (self._width,)).copy() for pointer in pointers]
        return rows

    def _spelt_out(self, token: int) -> list[int]:
        if not self.is_control(token):
            return [token]
        return [plain for character in self.piece(token).decode(errors="replace") for plain in self.tokens(character)]


def _kv_bytes_per_token(model: Any) -> int:
    def stored(key: str) -> str:
        buffer = ctypes.create_string_buffer(64)
        c.llama_model_meta_val_str(model, key.encode(), buffer, len(buffer))
        return buffer.value.decode()

    head_size = int(stored(f"{stored('general.architecture')}.attention.key_length") or 0)
    head_size = head_size or c.llama_model_n_embd(model) // max(1, c.llama_model_n_head(model))
    return int(2 * 2 * c.llama_model_n_layer(model) * max(1, c.llama_model_n_head_kv(model)) * head_size)  # F16 K and V


def _free(batch: Any, context: Any, model: Any) -> None:
    c.llama_batch_free(batch)
    c.llama_free(context)
    c.llama_model_free(model)
