"""What Prometheus is told. It holds no speech."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric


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
        self.steps = Histogram(
            "edge_stage_seconds", "A live stage's step", ["stage"], buckets=steps_s, registry=self._registry
        )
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
