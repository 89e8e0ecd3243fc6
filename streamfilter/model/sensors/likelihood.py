"""A score for each state that the sender worked out, such as a classifier's output."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.schema import PerState, Positive
from streamfilter.common.values import Parser, is_missing, spelling
from streamfilter.model.sensor import Scorer, ValueTest
from streamfilter.model.sensors.vector import Vector, packed_vectors, unwrapped, vector_parser
from streamfilter.model.transition import Transition


class Likelihood(Vector):
    type: Literal["likelihood"]
    log: bool = False
    """The scores are natural logarithms."""
    base_rates: PerState[Positive] | None = None
    """Each state's share of a classifier's training data, which its scores are divided by."""
    outliers: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of readings whose scores say nothing about the state."""

    def parser(self, space: Transition) -> Parser:
        states = space.states
        if self.fields and len(self.fields) != len(states):
            raise SpecError(f"needs a key for each of {show(list(states))}, in order.", "fields")
        parse, names = vector_parser(super().parser(space), len(states)), [*map(spelling, states)]

        def in_state_order(scores: Mapping[Any, Any]) -> list[Any]:
            if all(state in scores for state in states) and len(scores) == len(states):
                return [scores[state] for state in states]
            spelled = {spelling(name): score for name, score in scores.items()}
            if scores and (len(scores) != len(names) or spelled.keys() != set(names)):
                detail = f"{show(list(scores))} are not the states, {show(list(states))}"
                raise Rejected("bad_value", detail)
            return [*map(spelled.get, names)]

        def parse_scores(raw: Any) -> Any:
            given = unwrapped(raw)
            scores = parse(in_state_order(given) if isinstance(given, Mapping) else given)
            if is_missing(scores):
                return scores
            if None in scores:
                raise Rejected("bad_value", f"{show(raw)} lacks the score of some state")
            if not self.log and min(scores) < 0:
                detail = f"{show(raw)} has a negative score. For logarithms, set `log: true`"
                raise Rejected("bad_value", detail)
            return scores

        return parse_scores

    def pack(self, values: Sequence[Any]) -> Array:
        length = next((len(value) for value in values if type(value) is list), 1)
        return packed_vectors(values, length)

    def scorer(self, space: Transition) -> Scorer:
        log_rates = np.log(self._base_rates(space))

        def score(values: Array, out: Array) -> None:
            present = ~np.isnan(values[:, 0])
            with np.errstate(divide="ignore"):
                logs = (values[present] if self.log else np.log(values[present])) - log_rates
            if self.outliers:
                level = np.logaddexp.reduce(logs, axis=1, keepdims=True) - math.log(len(log_rates))
                logs = np.logaddexp(
                    logs + math.log1p(-self.outliers), level + math.log(self.outliers)
                )
            out[present] += logs

        return score

    def value_test(self, space: Transition) -> ValueTest | None:
        """Scores have no scale, so only zeros for every state are known to be wrong."""
        return None if self.log else any

    def sample(self, space: Transition, states: Indices, rng: np.random.Generator) -> list[Any]:
        """Draw the scores of a calibrated classifier that is fair but not perfect."""
        count = len(space.states)
        stray = rng.random(len(states)) < self.outliers
        shown = np.where(stray, rng.integers(count, size=len(states)), states)
        scores = rng.standard_gamma(0.5 + np.eye(count)[shown]) * self._base_rates(space)
        scores /= scores.sum(axis=1, keepdims=True)
        return list((np.log(scores) if self.log else scores).tolist())

    def _base_rates(self, space: Transition) -> Array:
        if self.base_rates is None:
            return np.ones(len(space.states))
        rates = self.per_state("base_rates", space)
        return np.asarray(rates / rates.sum())
