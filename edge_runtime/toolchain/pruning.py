"""What a distilled checkpoint no longer uses.

transformers cannot describe a decoder with fewer heads or tokens than its encoder. So the checkpoint keeps every
tensor at full size, this record lies beside it, and the converters leave out what it does not list.
"""

from dataclasses import dataclass, field

import numpy as np

PRUNING = "pruning.json"
_INTO_HEADS = ("q", "k", "v", "q_proj", "k_proj", "v_proj")


@dataclass(slots=True)
class Pruning:
    tokens: list[int] = field(default_factory=list)  # that the decoder can write; all if empty
    heads: dict[str, list[int]] = field(default_factory=dict)  # by the name of the attention; all if absent
    head_size: int = 0

    def decoder_heads(self, unpruned: int) -> int:
        return len(next(iter(self.heads.values()))) if self.heads else unpruned

    def trim(self, name: str, tensor: np.ndarray) -> np.ndarray:
        attention, part, kind = ("", "", *name.rsplit(".", 2))[-3:]
        if attention not in self.heads:
            return tensor
        if part == "relative_attention_bias":
            return tensor[:, self.heads[attention]]
        channels = (np.array(self.heads[attention])[:, None] * self.head_size + np.arange(self.head_size)).ravel()
        return np.asarray(
            tensor[channels] if part in _INTO_HEADS else tensor[:, channels] if kind == "weight" else tensor
        )
