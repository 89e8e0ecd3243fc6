"""Transitions given as a full matrix or as dwell times, in discrete or continuous time."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, TypeAdapter

from streamfilter.common import limits, schema
from streamfilter.common.arrays import Array, Mask
from streamfilter.common.errors import SpecError, at
from streamfilter.common.schema import Duration, Name, PerState, Probability, Section
from streamfilter.kernels import logprob, powers
from streamfilter.kernels.chain import pull_once
from streamfilter.model.clocks import Clock, ContinuousClock, PeriodClock, StepClock
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Transition

MATRIX: TypeAdapter[Any] = TypeAdapter(PerState[PerState[Probability]])
_MATRICES: TypeAdapter[Any] = TypeAdapter(PerState[PerState[PerState[Probability]]])


class Dense(Transition):
    """`matrices` is (actions, size, size): the moves in one of the clock's units."""

    dense = True

    def __init__(self, states: Sequence[str], matrices: Array, clock: Clock) -> None:
        self.states, self.clock, self.matrices = states, clock, matrices
        self._powers = powers.first_power(matrices)

    def chain(self, longest: float) -> powers.Powers:
        # The cache is replaced whole and never changed, so threads may share it.
        known = self._powers
        if not powers.covers(known, longest):
            known = self._powers = powers.extended(known, longest)
        return known

    def reaching(self, target: Mask, horizon: str) -> Array:
        """With the target made absorbing, being there at the horizon is having reached it."""
        if self.order > 1:
            return super().reaching(target, horizon)
        move, absorbing = np.array(self.clock.horizon(horizon)), self.matrices.copy()
        absorbing[:, target] = np.eye(self.size)[target]
        chain = Dense(self.states, absorbing, self.clock).chain(move[0])
        reached, spare = np.empty((2, self.size))
        pull_once(chain, move, logprob.encode(target.astype(np.float64)), reached, spare)
        reached = logprob.decode(reached)
        return np.minimum(reached / float(reached[target][0]), 1.0)

    def describe(self) -> str:
        if isinstance(self.clock, PeriodClock):
            return f"a time step every {self.clock.period:g} s"
        return "a time step for each reading"


class SecondOrder(Dense):
    """Hidden state b * K + c means "was in b, is in c". `table` is [before, from, to]."""

    order = 2

    def __init__(self, states: Sequence[str], table: Array, clock: Clock) -> None:
        count = len(states)
        pairs = np.einsum("bct,cd->bcdt", table, np.eye(count))
        super().__init__(states, pairs.reshape(1, count**2, count**2), clock)
        self.table = table

    def describe(self) -> str:
        return f"second order, {super().describe()}"


class Continuous(Dense):
    """`generator` is Q, with rows that sum to 0."""

    def __init__(self, states: Sequence[str], generator: Array) -> None:
        # Over so short a time I + Q * unit is expm(Q * unit) to the last bit, and a unit that
        # is a power of two divides any span without rounding.
        fastest = max(-generator.diagonal().min(), 1.0)
        unit = math.ldexp(1.0, -56 - math.frexp(fastest)[1])
        matrix = np.eye(len(states)) + generator * unit
        super().__init__(states, matrix[None], ContinuousClock(unit))
        self.generator = generator
        if (rate := -generator.min()) > 0:  # ten readings or more in the shortest stay
            self.natural_interval = float(10.0 ** math.floor(math.log10(1 / rate / 10)))

    def describe(self) -> str:
        return "continuous time"


def discrete_clock(spec: HmmSpec) -> StepClock:
    if spec.period is None:
        return StepClock(spec.start is not None)
    return PeriodClock(spec.start is not None, spec.period)


def dense_transition(spec: HmmSpec, states: Sequence[str]) -> Dense:
    spec = spelled_out(spec)
    if spec.rates is not None:
        spec.refuse_with("rates", "transition", "period")
        if spec.order == 2:
            raise SpecError("needs discrete time. Use `transition` instead of `rates`.", "order")
        _check_size(len(states), limits.CONTINUOUS_STATES)
        return Continuous(states, _generator(spec.rates, states))
    if spec.transition is None:
        raise SpecError(
            "has no `transition`. Write one (or `rates` or `dwell`), "
            "or learn it with `streamfilter fit`."
        )
    _check_size(len(states) ** spec.order, limits.DENSE_STATES)
    if spec.order == 2:
        given = schema.in_order(
            schema.validated(_MATRICES, spec.transition, "transition"), states, "transition"
        )
        table = [
            schema.stochastic_rows(rows, states, states, "transition", before)
            for before, rows in zip(states, given)
        ]
        return SecondOrder(states, np.array(table), discrete_clock(spec))
    rows = schema.validated(MATRIX, spec.transition, "transition")
    matrix = schema.stochastic_rows(rows, states, states, "transition")
    return Dense(states, matrix[None], discrete_clock(spec))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SpecError(
            f"comes to {size:,} hidden states, and this kind of model takes {limit:,}. "
            "Use fewer, or a first-order `transition` with rows written as mappings.",
            "states",
        )


def _generator(given: list[Any] | dict[str, Any], states: Sequence[str]) -> Array:
    rows = schema.in_order(given, states, "rates", default={})
    rates = np.array(
        [
            schema.in_order(row, states, "rates", state, default=0.0)
            for state, row in zip(states, rows)
        ]
    )
    diagonal = rates.diagonal().copy()
    np.fill_diagonal(rates, 0.0)
    for state, row, own in zip(states, rates, diagonal):
        if row.min() < 0 or row.max() > 1e12:
            raise SpecError(f"row {state!r} has a rate outside 0 to 1e12. Correct it.", "rates")
        if own and not math.isclose(own, -row.sum(), rel_tol=0.01):
            raise SpecError(
                f"row {state!r} has {own:g} on the diagonal. Write 0 there: staying is implied.",
                "rates",
            )
    np.fill_diagonal(rates, -rates.sum(axis=1))
    return rates


def _equal_chances(value: Any) -> Any:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str | int | float) for name in names):
        return value
    return {name: 1 / len(set(names)) for name in names}


class _Stay(Section):
    stays: Annotated[Duration | None, BeforeValidator(lambda v: None if v == "forever" else v)]
    then: Annotated[dict[Name, Probability] | None, BeforeValidator(_equal_chances)] = None


_STAY: TypeAdapter[_Stay] = TypeAdapter(_Stay)
_BY_STATE: TypeAdapter[dict[str, Any]] = TypeAdapter(dict[Name, Any])


def spelled_out(spec: HmmSpec) -> HmmSpec:
    """Return the spec with `dwell` replaced by `transition` if it has a period, else by `rates`."""
    if spec.dwell is None or spec.states is None:
        return spec
    spec.refuse_with("dwell", "transition", "rates")
    if spec.order == 2:
        raise SpecError("needs a `transition` written in full, not `dwell`.", "order")
    if len(spec.states) > limits.DENSE_STATES:
        raise SpecError(f"takes {limits.DENSE_STATES:,} states at most. Use fewer.", "dwell")
    with at("dwell"):
        rates = _rates(spec.dwell, spec.states, spec.period)
    if spec.period is None:
        return spec.model_copy(update={"dwell": None, "rates": rates.tolist()})
    matrix = np.minimum(rates * spec.period, 1.0)
    np.fill_diagonal(matrix, np.maximum(1.0 - matrix.sum(axis=1), 0.0))
    return spec.model_copy(update={"dwell": None, "transition": matrix.tolist()})


def _rates(dwell: Any, states: list[str], period: float | None) -> Array:
    if isinstance(dwell, dict):
        dwell = schema.validated(_BY_STATE, dwell)
    each = (
        schema.in_order(dwell, states) if isinstance(dwell, dict | list) else [dwell] * len(states)
    )
    rates = np.zeros((len(states), len(states)))
    for index, (state, given) in enumerate(zip(states, each)):
        with at(state):
            stay = schema.validated(_STAY, given if isinstance(given, dict) else {"stays": given})
            if stay.stays is None or len(states) == 1:
                continue
            if period and stay.stays < period and not math.isclose(stay.stays, period):
                raise SpecError(f"is shorter than the period of {period:g} s. Shorten `period`.")
            rates[index] = _followers(stay, state, states) / stay.stays
    return rates


def _followers(stay: _Stay, state: str, states: list[str]) -> Array:
    if stay.then is None:
        return np.array([(other != state) / (len(states) - 1) for other in states])
    if state in stay.then:
        raise SpecError(f"lists {state!r} itself. Name only the states that follow it.", "then")
    return schema.distribution(stay.then, states, "the list", "then")
