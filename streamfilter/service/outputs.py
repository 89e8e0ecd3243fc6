"""A batch's report as messages to publish."""

import logging
from collections.abc import Mapping

import msgspec

from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.service.discovery import Discovery
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.reports import Handled, Report
from streamfilter.service.stats import Stats
from streamfilter.service.throttle import Throttle
from streamfilter.stream.inputs import Key, Kind, publishable
from streamfilter.stream.results import Result

log = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode


class Outputs:
    def __init__(self, spec: ConfigSpec, models: Mapping[str, Hmm], stats: Stats) -> None:
        self._prefix, self._stats = spec.prefix, stats
        self._retained = {name for name, model in models.items() if model.spec.publish.retain}
        wanted = spec.home_assistant
        self.discovery = Discovery(wanted, spec.prefix, models) if wanted else None
        self._each_stream = Throttle(per_second=20, burst=500)
        self._all_streams = Throttle(per_second=1000, burst=5000)

    def publications(self, report: Report) -> list[Publication]:
        out: list[Publication] = []
        # A stream that is forgotten in this batch must leave nothing retained from before.
        last_forget = _last_forgets(report) if report.forgotten else {}
        discovered = self.discovery.models if self.discovery else {}
        devices: dict[Key, list[Result]] = {}
        for model, stream in report.forgotten:
            out += [(topic, b"", True) for topic in self._retained_topics(model, stream)]
        for index, handled in enumerate(report.handled):
            if results := [result for result in handled.outcome.results if not result.withheld]:
                key = model, stream = handled.input.model, handled.input.stream
                lasts = not last_forget or index > last_forget.get(key, -1)
                body = _encode(results if type(handled.data) is list else results[0])
                topic = f"{self._prefix}/out/{model}/{stream}"
                out.append((topic, body, lasts and model in self._retained))
                if lasts and model in discovered:
                    devices.setdefault(key, []).extend(results)
            if handled.outcome.errors:
                out += self._errors(handled, report.now)
        for alert in report.events:
            topic = f"{self._prefix}/alert/{alert.model}/{alert.stream}"
            out.append((topic, _encode(alert), False))
        if self.discovery:
            for key, results in devices.items():
                if results[0].revision == 1:
                    out.append(self.discovery.announce(*key))
                out.append(self.discovery.state(results[-1]))
        return out

    def _retained_topics(self, model: str, stream: str) -> list[str]:
        branches = ("in", "cmd", "out", "alert", "error")
        ours = [f"{self._prefix}/{branch}/{model}/{stream}" for branch in branches]
        return [*ours, *(self.discovery.topics(model, stream) if self.discovery else ())]

    def _errors(self, handled: Handled, now: float) -> list[Publication]:
        where = f"{publishable(handled.input.model)}/{publishable(handled.input.stream)}"
        out = []
        for error in handled.outcome.errors:
            # Each stream has its own allowance, so one flood does not hide another's mistakes.
            if self._each_stream.allow(where, now) and self._all_streams.allow(None, now):
                log.warning("rejected on %s: %s: %s", where, error.kind, error.detail)
                payload = _encode({"error": error.kind, "detail": error.detail})
                out.append((f"{self._prefix}/error/{where}", payload, False))
            else:
                self._stats.dropped["error_message"] += 1
        return out


def _last_forgets(report: Report) -> dict[Key, int]:
    return {
        (each.input.model, each.input.stream): index
        for index, each in enumerate(report.handled)
        if each.input.kind == Kind.COMMAND
        and not each.outcome.errors
        and each.data["op"] == "forget"
    }
