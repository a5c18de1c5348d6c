"""Shares one KV cache between streams. It keeps the books; llama.cpp keeps the keys and values."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from edge_runtime.text.hypothesis import shared_length


@dataclass(slots=True)
class Slot:
    number: int  # llama.cpp's sequence id
    tokens: list[int] = field(default_factory=list)


class KvPool:
    """`forget(number, position)` drops a sequence from that position on, and says whether the model can."""

    def __init__(self, slots: int, forget: Callable[[int, int], bool]) -> None:
        self._forget = forget
        self._free = [Slot(number) for number in range(slots)]
        self._slots: OrderedDict[Hashable, Slot] = OrderedDict()

    def claim(self, stream: Hashable, prompt: Sequence[int]) -> Slot:
        """The stream's slot, cut back to what it shares with `prompt`. A new one evicts the one used longest ago."""
        slot = self._slots.pop(stream, None) or (self._free.pop() if self._free else self._slots.popitem(last=False)[1])
        self._slots[stream] = slot
        self.truncate(slot, shared_length(slot.tokens, prompt[:-1]))  # the last token is run again, for its logits
        return slot

    def truncate(self, slot: Slot, length: int) -> None:
        if length < len(slot.tokens) or not length:
            if not self._forget(slot.number, length):  # a recurrent model cannot go back
                self._forget(slot.number, length := 0)
            del slot.tokens[length:]
