"""Groups voices as they come. A speaker's number never changes."""

import numpy as np

MAX_SPEAKERS = 4
_SAME_VOICE = 0.72  # cosine with a speaker's mean
_STRANGE_IN_A_ROW = 3  # a cough or a laugh is shorter
_MEMORY = 200


class Clusters:
    def __init__(self) -> None:
        self._sums: list[np.ndarray] = []
        self._strange: list[np.ndarray] = []

    @property
    def count(self) -> int:
        return len(self._sums)

    def assign(self, vector: np.ndarray, *, is_reliable: bool) -> int:
        """The speaker, from 1. A vector from little speech is matched, and not learned from."""
        likeness = [float(vector @ total / np.linalg.norm(total)) for total in self._sums]
        best = int(np.argmax(likeness)) if likeness else 0
        if not is_reliable:
            return best + 1
        if likeness and likeness[best] >= _SAME_VOICE:
            self._sums[best] = self._sums[best] * (1 - 1 / _MEMORY) + vector
            self._strange = []
        elif len(self._sums) < MAX_SPEAKERS:
            self._strange.append(vector)
            if not self._sums or len(self._strange) >= _STRANGE_IN_A_ROW:
                self._sums.append(np.sum(self._strange, axis=0))
                self._strange = []
                return len(self._sums)
        return best + 1
