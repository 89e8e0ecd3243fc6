"""Making each result, once, from its request and the kernel's report."""

from typing import Any

from streamfilter.kernels.online import REPORT_HEAD
from streamfilter.model.hmm import Hmm
from streamfilter.online.alerts import Alerts
from streamfilter.online.publishing import PublishPolicy
from streamfilter.stream.results import Distribution, Result
from streamfilter.stream.sink import MISSED, PUBLISHED, SHOWN, URGENT, Request


class ResultMaker:
    def __init__(self, model: Hmm, alerts: Alerts, policy: PublishPolicy) -> None:
        self._alerts, self._policy, self._watched = alerts, policy, model.spec.watched
        self._names = model.name, model.fingerprint, model.states, model.horizon_names, model.groups

    def make(
        self, requests: list[Request], rows: list[list[Any]], distributions: list[Distribution]
    ) -> None:
        """Put each result in its request's outcome, after alerts and the policy have seen it."""
        model, fingerprint, states, horizons, groups = self._names
        watched, named = self._watched, iter(distributions)
        for request, row, filtered, probs in zip(requests, rows, named, named):
            total, surprise, entropy, index, impossible, step, ts = row[:REPORT_HEAD]
            state, fields, best = request.state, request.fields, states[int(index)]
            impossible, predicted = impossible > 0.0, {}
            for horizon in horizons:
                predicted[horizon] = next(named)
            smoothed = None if step < 0.0 else {"step": int(step), "ts": ts, "probs": probs}
            if fields and "predicted" in fields:
                predicted |= fields.pop("predicted")
                added = fields.pop("smoothed")
                smoothed = smoothed and smoothed | added
            if watched or request.faults or state.alarms:
                self._judge(request, best, filtered, row[REPORT_HEAD + len(groups) :], impossible)
            if request.outcome is None:
                continue
            result = Result(
                model, state.name, state.epoch, request.revision, request.step, request.ts,
                best, filtered, predicted, smoothed,
                dict(zip(groups, row[REPORT_HEAD:])) if groups else {},
                total, entropy, None if impossible else surprise + 0.0,  # not -0.0
                fingerprint, impossible, **fields,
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
        sums: list[float],
        impossible: bool,
    ) -> None:
        alerts, state, fate = self._alerts, request.state, request.fate
        told = len(alerts.events)
        if fate == MISSED:
            # Its alerts need a revision of their own, or they would pass for repeats.
            request.revision = state.revision + 1
        risks = alerts.judge(request, sums, best, impossible)
        if fate in (PUBLISHED, MISSED):
            self._policy.steady(request, best, filtered)
        if fate == MISSED:
            state.revision += len(alerts.events) > told
        request.fields["risks"], request.fields["alerts"] = risks or None, alerts.shown(state)
        request.fields["announced"] = self._policy.announced(state, best)
