"""Making each result, once, from its request and the kernel's report."""

from streamfilter.model.hmm import Hmm
from streamfilter.online.alerts import Alerts
from streamfilter.online.publishing import PublishPolicy
from streamfilter.online.queue import Reports
from streamfilter.stream.results import Distribution, Result
from streamfilter.stream.sink import MISSED, PUBLISHED, SHOWN, URGENT, Request


class ResultMaker:
    def __init__(self, model: Hmm, alerts: Alerts, policy: PublishPolicy) -> None:
        self._model, self._alerts, self._policy = model, alerts, policy
        self._watched = model.spec.watched

    def make(self, requests: list[Request], reports: Reports) -> None:
        """Put each result in its request's outcome, after alerts and the policy have seen it."""
        model, watched, (rows, named) = self._model, self._watched, reports
        states, groups, horizons = model.states, model.groups, model.horizons[0]
        end, parts = 0, 2 + len(horizons)
        for request, row in zip(requests, rows):
            total, surprise, entropy, index, impossible, step, ts, *sums = row
            state, fields, best = request.state, request.fields, states[int(index)]
            start, end = end, end + parts
            filtered, predicted = named[start], dict(zip(horizons, named[start + 2 : end]))
            smoothed = (
                None if step < 0 else {"step": int(step), "ts": ts, "probs": named[start + 1]}
            )
            if "predicted" in fields:
                predicted |= fields.pop("predicted")
                added = fields.pop("smoothed")
                smoothed = smoothed and smoothed | added
            if watched:
                risks = dict(zip(model.risks, sums[len(groups) :]))
                self._judge(request, best, filtered, risks, bool(impossible))
            if request.outcome is None:
                continue
            result = Result(
                model.name, state.name, state.epoch, request.revision, request.step, request.ts,
                best, filtered, predicted, smoothed, dict(zip(groups, sums)) if sums else {},
                total, entropy, None if impossible else surprise + 0.0,  # never -0.0
                model.fingerprint, impossible > 0, **fields,
            )  # fmt: skip
            if watched and request.fate != SHOWN:
                urgent = request.fate == URGENT or bool(result.restarted)
                result = self._policy.admit(state, result, request.now, urgent)
            request.outcome.results.append(result)

    def _judge(
        self,
        request: Request,
        best: str,
        filtered: Distribution,
        risks: Distribution,
        impossible: bool,
    ) -> None:
        alerts, state, fate = self._alerts, request.state, request.fate
        told = len(alerts.events)
        if fate == MISSED:
            # Its alerts need a revision of their own, or they would pass for repeats.
            request.revision = state.revision + 1
        if fate != SHOWN:
            alerts.judge(request, risks, impossible)
        if fate in (PUBLISHED, MISSED):
            self._policy.steady(request, best, filtered)
        if fate == MISSED:
            state.revision += len(alerts.events) > told
        request.fields["risks"], request.fields["alerts"] = risks or None, alerts.shown(state)
        request.fields["announced"] = self._policy.announced(state, best)
