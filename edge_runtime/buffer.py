"""The double buffer between two stages."""

import math
import threading
from typing import Generic, TypeVar

Item = TypeVar("Item")


class BufferClosedError(Exception):
    """Nothing more can be put, or nothing is left to take."""


class DoubleBuffer(Generic[Item]):
    """The producer fills one side while the consumer works on the other, then takes all that has gathered.

    So a slow consumer makes fewer, larger steps. A side is full at `capacity`, in the unit of the sizes put.
    """

    def __init__(self, capacity: float = math.inf) -> None:
        self._capacity = capacity
        self._changed = threading.Condition()
        self._items: list[Item] = []
        self._size = 0.0
        self._closed = False
        self._consumer_busy = False

    @property
    def size(self) -> float:
        return self._size

    def put(self, item: Item, size: float = 1, *, wait: bool = True) -> bool:
        """Add an item once there is room. Without `wait`, a full side refuses it and the result is False."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._closed or self._size < self._capacity, None if wait else 0):
                return False
            if self._closed:
                raise BufferClosedError
            self._items.append(item)
            self._size += size
            self._changed.notify_all()
            return True

    def take(self, timeout_s: float | None = None) -> list[Item]:
        """All that has gathered, or an empty list when the time is up."""
        with self._changed:
            self._consumer_busy = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._items or self._closed, timeout_s)
            if self._closed and not self._items:
                raise BufferClosedError
            items, self._items, self._size, self._consumer_busy = self._items, [], 0.0, True
            self._changed.notify_all()
            return items

    def wait_for_items(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: bool(self._items), timeout_s)

    def wait_until_done(self) -> None:
        """Block until the consumer has dealt with every item and come back for more."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not (self._items or self._consumer_busy))

    def close(self, *, discard: bool = False) -> None:
        """Refuse further items and wake every waiter. What has gathered can still be taken, unless discarded."""
        with self._changed:
            self._closed = True
            if discard:
                self._items = []
            self._changed.notify_all()
