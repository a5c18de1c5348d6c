"""What Prometheus is told, and the turns that live streams take before file jobs. Neither holds any speech."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

_JOB_PATIENCE_S = 10  # a job slows down under live load, and does not stop


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        lags_s, steps_s = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10), (0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
        self.lag = Histogram(
            "edge_lag_seconds",
            "From the end of some words to their commit",
            ["type"],
            buckets=lags_s,
            registry=self._registry,
        )
        self._steps = Histogram(
            "edge_stage_seconds", "A live stage's step", ["stage"], buckets=steps_s, registry=self._registry
        )
        self._live_steps, self._changed = 0, threading.Condition()
        self._now: list[Metric] = []
        self._registry.register(self)

    def collect(self) -> list[Metric]:
        return self._now

    def text(self, gauges: Mapping[str, float], counts: Mapping[str, int]) -> bytes:
        self._now = [GaugeMetricFamily(f"edge_{name}", name.replace("_", " "), value) for name, value in gauges.items()]
        self._now += [
            CounterMetricFamily(f"edge_{name}", name.replace("_", " "), value) for name, value in counts.items()
        ]
        return generate_latest(self._registry)

    @contextmanager
    def live_step(self, stage: str) -> Iterator[None]:
        start_s = time.perf_counter()
        with self._changed:
            self._live_steps += 1
        try:
            yield
        finally:
            self._steps.labels(stage.split()[0]).observe(time.perf_counter() - start_s)
            with self._changed:
                self._live_steps -= 1
                self._changed.notify_all()

    @contextmanager
    def job_step(self, _stage: str = "") -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._live_steps, _JOB_PATIENCE_S)
        yield
