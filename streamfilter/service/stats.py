"""What the daemon counts, and those counts as Prometheus metrics. No label names a stream."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamfilter.common.errors import Failure
from streamfilter.service.mqtt.inbox import Publication

log = logging.getLogger(__name__)
Fault = tuple[str, str, str]  # model, sensor, kind


@dataclass(eq=False)
class Stats(Collector):
    results: Counter[str] = field(default_factory=Counter)  # by model
    rejected: Counter[str] = field(default_factory=Counter)  # by kind
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    faults_raised: Counter[Fault] = field(default_factory=Counter)
    faults_now: Callable[[], Counter[Fault]] = Counter
    messages: int = 0
    duplicates: int = 0
    redeliveries: int = 0
    batches: int = 0
    busy_seconds: float = 0.0
    connections: int = 0
    sessions_lost: int = 0
    online: bool = False
    problem: str = "starting"  # why it is not online
    gauges: dict[str, tuple[str, Callable[[], float]]] = field(default_factory=dict)

    def collect(self) -> Iterator[Metric]:
        for name, meaning, label, counts in (
            ("results", "Results computed", "model", self.results),
            ("rejected", "Readings and commands rejected", "kind", self.rejected),
            ("dropped", "Messages dropped", "reason", self.dropped),
        ):
            family = CounterMetricFamily(f"streamfilter_{name}", meaning, labels=[label])
            for value, count in list(counts.items()):
                family.add_metric([value], count)
            yield family
        labels = ["model", "sensor", "kind"]
        begun = CounterMetricFamily("streamfilter_faults_raised", "Sensor faults", labels=labels)
        lasting = GaugeMetricFamily("streamfilter_faults", "Streams with a fault", labels=labels)
        for by_fault, faults in ((begun, self.faults_raised), (lasting, self.faults_now())):
            for fault, count in list(faults.items()):
                by_fault.add_metric(fault, count)
            yield by_fault
        for name, meaning in (
            ("messages", "Messages taken from the broker"),
            ("duplicates", "Readings ignored for repeating an earlier one"),
            ("redeliveries", "Messages ignored because they were already committed"),
            ("batches", "Commits"),
            ("busy_seconds", "Time spent committing and filtering"),
            ("connections", "Connections made to the broker"),
            ("sessions_lost", "Times the broker had forgotten our session"),
        ):
            yield CounterMetricFamily(f"streamfilter_{name}", meaning, getattr(self, name))
        yield GaugeMetricFamily("streamfilter_online", "1 when subscribed and warm", self.online)
        for name, (meaning, read) in self.gauges.items():
            yield GaugeMetricFamily(f"streamfilter_{name}", meaning, read())

    def refused(self, message: Publication, cause: str) -> None:
        self.dropped["refused_by_broker"] += 1
        log.error("the broker refused a message on %s: %s", message[0], cause)

    def registry(self) -> CollectorRegistry:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return registry


class Contained:
    """Logs and counts an unforeseen exception, whose input would come again at every restart."""

    def __init__(self, stats: Stats, job: str) -> None:
        self._stats, self._job, self.failed = stats, job, False

    def __enter__(self) -> "Contained":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        self.failed = isinstance(error, Exception) and not isinstance(error, Failure)
        if self.failed:
            log.error("could not %s", self._job, exc_info=error)
            self._stats.dropped["internal"] += 1
        return self.failed
