"""Any other encoder-decoder translator, exported to ONNX and run by optimum."""

import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from edge_runtime.extras import require
from edge_runtime.languages import spoken
from edge_runtime.sessions import Compute, session_options
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import pair_prefix
from edge_runtime.text.hypothesis import Unit, shared_length
from edge_runtime.text.units import count_words, separator
from edge_runtime.translator.engine import CUT, EncoderDecoder, Request, evenly_aligned, most_tokens, openings


class Exported(EncoderDecoder):
    def __init__(self, artifact: Artifact, compute: Compute) -> None:
        require("toolchain")
        from optimum.onnxruntime import ORTModelForSeq2SeqLM
        from transformers import AutoTokenizer

        super().__init__(artifact.manifest.details)
        self._model = ORTModelForSeq2SeqLM.from_pretrained(artifact.folder, session_options=session_options(compute))
        self._tokenizer: Any = AutoTokenizer.from_pretrained(artifact.folder, split_special_tokens=True)
        self._lock = threading.Lock()  # the tokenizer holds the source language

    def translate(
        self, requests: Sequence[Request], source: str, target: str, *, aligned: bool = False
    ) -> list[list[Unit[str]]]:
        with self._lock:
            return [self._translate(request, source, target) for request in requests]

    def target_tokens(self, text: str) -> list[str]:
        with self._lock:
            return list(map(str, self._tokenizer(text_target=text, add_special_tokens=False)["input_ids"]))

    def _translate(self, request: Request, source: str, target: str) -> list[Unit[str]]:
        import torch

        tokenizer, lead = self._tokenizer, [self._model.config.decoder_start_token_id]
        if self._language_tokens:
            tokenizer.src_lang = self._language_tokens[spoken(source)]
            lead.append(tokenizer.convert_tokens_to_ids(self._language_tokens[spoken(target)]))
        before_source, before_target = openings(pair_prefix(self._pairs, source, target) or "")
        lead += tokenizer.encode(before_target, add_special_tokens=False)
        inputs = tokenizer(before_source + request.text, return_tensors="pt")
        forced = lead + [int(token) for token in request.prefix]
        most = len(forced) + most_tokens(inputs["input_ids"].shape[1])
        most = min(most, getattr(self._model.config, "max_position_embeddings", most))
        if most <= len(forced):
            return [CUT]
        output = self._model.generate(
            **inputs,
            decoder_input_ids=torch.tensor([forced]),
            max_new_tokens=most - len(forced),
            num_beams=1,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        sequence = output.sequences[0].tolist()
        tokens = [token for token in sequence[len(lead) :] if token != tokenizer.eos_token_id]
        probabilities = [1.0] * len(request.prefix)
        for logits, token in zip(output.logits, sequence[len(forced) :], strict=True):
            probabilities.append(float(logits[0].softmax(-1)[token]))
        texts = [tokenizer.decode(tokens[:count], skip_special_tokens=True) for count in range(len(tokens) + 1)]
        whole = separator(".", texts[-1]) + texts[-1]
        # The text of some of the tokens can end in half a character, which the next token completes.
        ends = [0, *(shared_length(text, texts[-1]) + len(whole) - len(texts[-1]) for text in texts[1:])]
        pieces = [whole[start:stop] for start, stop in pairwise(ends)]
        source_words = count_words(request.text)
        units = evenly_aligned(list(map(str, tokens)), pieces, len(request.prefix), source_words, probabilities)
        return units if len(sequence) < most else [*units, CUT]
