import random
import threading
from contextlib import suppress

import pytest

from edge_runtime.buffer import BufferClosedError, DoubleBuffer


def test_the_consumer_takes_all_that_has_gathered_and_a_full_side_refuses():
    buffer = DoubleBuffer(2)
    assert [buffer.put(item, wait=False) for item in "abc"] == [True, True, False]
    assert buffer.take() == ["a", "b"]
    assert buffer.take(0) == []


@pytest.mark.parametrize("seed", range(5))
def test_a_waiting_producer_loses_nothing(seed):
    capacity, batches = random.Random(seed).randint(1, 9), []
    buffer = DoubleBuffer(capacity)

    def consume():
        with suppress(BufferClosedError):
            batches.extend(iter(buffer.take, None))

    consumer = threading.Thread(target=consume)
    consumer.start()
    for item in range(500):
        buffer.put(item)
    buffer.wait_until_done()
    assert [item for batch in batches for item in batch] == list(range(500))
    assert max(map(len, batches)) <= capacity
    buffer.close()
    consumer.join()


def test_closing_wakes_a_blocked_producer():
    buffer = DoubleBuffer(1)
    buffer.put("kept")
    threading.Timer(0.05, buffer.close).start()
    with pytest.raises(BufferClosedError):
        buffer.put("refused")
    assert buffer.take() == ["kept"]
