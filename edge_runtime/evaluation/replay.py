"""Speaks a recording into a command at its own pace, and notes when each event arrives."""

import json
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import psutil

from edge_runtime.audio.samples import MODEL_RATE, to_pcm
from edge_runtime.errors import PipelineError
from edge_runtime.events import Samples

SILENCE_AFTER_S = 3  # a microphone stays open after the last word
_BLOCK_SAMPLES, _BLOCKS_PER_READING = 320, 10


@dataclass(slots=True)
class Replay:
    events: list[dict[str, Any]]  # each with `seen`, the second of the recording at which it arrived
    cores: float = 0.0
    peak_mb: float = 0.0


def replay(samples: Samples, command: Sequence[str]) -> Replay:
    """The command reads 16 kHz s16le and prints events. The clock starts at its `ready`."""
    samples, result = np.pad(samples, (0, SILENCE_AFTER_S * MODEL_RATE)), Replay([])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        try:
            events = map(json.loads, child.stdout)
            if any(event["type"] == "ready" for event in events):
                origin_s = time.monotonic()
                speaker = threading.Thread(
                    target=_speak, args=(samples, child.stdin, child.pid, origin_s, result), daemon=True
                )
                speaker.start()
                result.events += (event | {"seen": time.monotonic() - origin_s} for event in events)
                speaker.join()
            child.wait()
        finally:
            child.kill()
    if child.returncode:
        raise PipelineError(f"the interpreter exited with status {child.returncode}")
    return result


def _speak(samples: Samples, pipe: IO[bytes], pid: int, origin_s: float, result: Replay) -> None:
    with suppress(OSError, psutil.Error), pipe:
        process = psutil.Process(pid)
        loading_cpu_s = sum(process.cpu_times()[:2])
        for number, first in enumerate(range(0, len(samples), _BLOCK_SAMPLES)):
            time.sleep(max(0.0, origin_s + (first + _BLOCK_SAMPLES) / MODEL_RATE - time.monotonic()))
            pipe.write(to_pcm(samples[first : first + _BLOCK_SAMPLES]))
            pipe.flush()
            if not number % _BLOCKS_PER_READING:
                result.peak_mb = max(result.peak_mb, process.memory_info().rss / 2**20)
                result.cores = (sum(process.cpu_times()[:2]) - loading_cpu_s) * MODEL_RATE / len(samples)
