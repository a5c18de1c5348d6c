import asyncio
import json
import random
import threading

import pytest

from edge_runtime.server import log
from edge_runtime.server.limits import Allowance, RefusalError
from edge_runtime.server.log import Entry, Log
from edge_runtime.server.priority import Priority


def test_listeners_that_stall_and_drop_at_random_get_everything_once():
    async def main():
        rng, events = random.Random(5), Log()
        is_over = False

        async def listen():
            numbers, after = [], 0
            while len(numbers) < 300:
                async for message in events.follow(after, lambda lang: lang == "de", None, lambda: is_over):
                    after = json.loads(message)["id"]
                    numbers.append(json.loads(message)["n"])
                    await asyncio.sleep(rng.choice([0, 0, 0.001]))
                    if rng.random() < 0.1:
                        break
            return numbers

        listeners = asyncio.gather(*(listen() for _ in range(5)))
        for number in range(600):
            events.append(Entry.of(events.next_id(), ("de", "fr")[number % 2], {"": {"n": number}}))
            await asyncio.sleep(0)
        is_over = True
        events.wake()
        assert await listeners == [list(range(0, 600, 2))] * 5

    asyncio.run(main())


def test_a_listener_is_told_of_what_is_no_longer_kept(monkeypatch):
    monkeypatch.setattr(log, "MAX_ENTRIES", 20)

    async def main():
        events = Log()
        for number in range(1, 31):
            events.append(Entry.of(number, "de", {"": {}}))
        return [json.loads(message) async for message in events.follow(1, bool, None, lambda: True)]

    first, *rest = asyncio.run(main())
    assert first["code"] == "gap" and [event["id"] for event in rest] == list(range(11, 31))


def test_an_allowance_refuses_past_its_burst_and_refills():
    allowance = Allowance(2, 3)
    for now_s in (0, 0, 0, 0.5):
        allowance.spend(now_s)
    with pytest.raises(RefusalError) as caught:
        allowance.spend(0.5)
    assert caught.value.headers() == {"Retry-After": "5"}


def test_a_file_job_waits_for_the_live_step():
    priority, order = Priority(), []

    def job():
        with priority.job_step():
            order.append("job")

    with priority.live_step():
        (thread := threading.Thread(target=job)).start()
        thread.join(0.1)
        order.append("live")
    thread.join()
    assert order == ["live", "job"]
