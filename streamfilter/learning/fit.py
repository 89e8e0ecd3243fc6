"""Fitting a model: the best of several runs of EM, named and put back in the config's terms."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Place, show
from streamfilter.learning.anchors import check_alerts_are_anchored
from streamfilter.learning.data import TrainingData, from_python, restructured
from streamfilter.learning.em import Candidate, EmRun, Problem, baum_welch
from streamfilter.learning.frozen import frozen_after
from streamfilter.learning.guess import guess, restarts
from streamfilter.learning.options import ITERATIONS, Options
from streamfilter.model.sensors.estimates import NO_DATA
from streamfilter.model.sensors.learnable import Learnable
from streamfilter.model.spec import HmmSpec


class Fitted(NamedTuple):
    spec: HmmSpec
    histories: list[list[float]]  # the log-likelihoods of each start, the best start first
    converged: bool
    warnings: list[str]


def fit_spec(
    name: str,
    spec: HmmSpec,
    data: Any,
    *,
    label: str | None = None,
    labels: Mapping[Any, str] | None = None,
    substates: int | Mapping[str, int] | None = None,
    **options: Any,
) -> HmmSpec:
    """Fit to data as Python holds it. `label` names a column; the rest are Options."""
    chosen, spec = Options(**options), restructured(spec, labels, substates)
    training = from_python(name, spec, data, label, chosen.keep)
    fitted = fit(training, chosen)
    for message in filter(None, [training.labels and training.labels.note, *fitted.warnings]):
        warnings.warn(message, stacklevel=3)
    return fitted.spec


def fit(training: TrainingData, options: Options) -> Fitted:
    problem = Problem(training, options)
    check_alerts_are_anchored(problem)
    starts, histories = restarts(problem), []
    best: EmRun | None = None
    for attempt in range(starts):

        def report(iteration: int, log_likelihood: float, attempt: int = attempt) -> None:
            if options.progress:
                options.progress(attempt, starts, iteration, log_likelihood)

        result = baum_welch(problem, guess(problem, attempt), report)
        histories.append(result.history)
        if best is None or result.history[-1] > best.history[-1]:
            best = result
    assert best is not None
    order = np.arange(len(best.candidate.initial))
    # A few iterations from given parameters are left exactly as EM made them.
    if best.converged or options.iterations >= ITERATIONS or not problem.anchored:
        order = best_order(problem, best.candidate)
    return Fitted(
        _spec(problem, reordered(best.candidate, order), best.posteriors),
        sorted(histories, key=lambda history: -history[-1]),
        best.converged,
        list(_warnings(problem, best, order)),
    )


def _warnings(problem: Problem, best: EmRun, order: Any) -> Iterator[str]:
    posteriors, history = best.posteriors, best.history
    if not best.converged and len(history) > 1:
        yield (
            f"the fit has not converged: iteration {len(history) - 1} still gained "
            f"{history[-1] - history[-2]:.3g} in log-likelihood. Allow more `iterations`."
        )

    def starved(present: Any) -> list[str]:
        totals = (present.astype(np.float64) @ posteriors)[order]
        return [state for state, total in zip(problem.space.states, totals) if total <= NO_DATA]

    if unseen := starved(np.ones(len(posteriors))):
        yield f"no data fell to the states {show(unseen)}, which keep their first parameters."
    for name, sensor in problem.origin.sensors.items():
        if name in problem.learned:
            missing = np.isnan(problem.learned[name].values).reshape(len(posteriors), -1)
            states = starved(~missing.all(axis=1)) if missing.any() else []
            if states := [state for state in states if state not in unseen]:
                yield f"{name!r} has no value in {show(states)}, and keeps its parameters there."
        elif isinstance(sensor, Learnable) and name not in problem.options.keep:
            yield f"{name!r} has no value in the data, and keeps its parameters."
    spec = problem.given
    if not (problem.origin.moves or spec.graph or "transition" in problem.options.keep):
        yield "the model has too many states to learn `transition`, which stays as it is."


def _spec(problem: Problem, fitted: Candidate, posteriors: Array) -> HmmSpec:
    spec, given, states = problem.model.spec, problem.given, problem.space.states
    update: dict[str, Any] = {"sensors": dict(spec.sensors)}
    dataset = problem.dataset
    for name in problem.learned:
        sensor = fitted.sensor(name)
        tables, written = sensor.values_of(problem.space), given.sensors[name]
        names = [states, sensor.columns()]
        learnt = {key: _like(getattr(written, key), tables[key], names) for key in sensor.learned()}
        if sensor.frozen_after is None:
            values, stamps = problem.learned[name].values, dataset.updates.stamps
            if limit := frozen_after(sensor, values, stamps, dataset.owners, posteriors):
                learnt["frozen_after"] = limit
        update["sensors"][name] = sensor.replaced(learnt)
    if problem.learns_initial:
        key = "prior" if spec.prior else "start"
        update[key] = _like(getattr(given, key), fitted.initial, [states])
    if fitted.moves:
        update |= {"dwell": None, "actions": dict(spec.actions)}
        for place, table in fitted.moves.written(spec).items():
            holder = update["actions"] if place[0] == "actions" else update
            holder[str(place[-1])] = _like(_form(given, place), table, [states] * table.ndim)
    return spec.model_copy(update=update)


def _form(given: HmmSpec, place: Place) -> Any:
    if place[0] == "actions":
        return given.actions[str(place[1])]
    return {} if given.dwell is not None else getattr(given, str(place[0]))


def _like(written: Any, table: Array, names: Sequence[Sequence[str]]) -> Any:
    """Return a table as lists, or as mappings by name where the user wrote it so."""
    if not table.ndim or not names or not isinstance(written, list | dict):
        return table.tolist()
    if isinstance(written, list):
        if table.ndim == 1 or len(written) != len(table):
            return table.tolist()
        return [_like(each, row, names[1:]) for each, row in zip(written, table)]
    return {
        name: _like(written.get(name, {}), row, names[1:])
        for name, row in zip(names[0], table)
        if name in written or row.any() or table.ndim > 1
    }


def best_order(problem: Problem, fitted: Candidate) -> Indices:
    """Return for each name the fitted state that deserves it.

    Names go to the states most like the parameters that were given for them. Where none were,
    they go in rising order of the first sensor. Labels and zeros hold names in place.
    """
    unchanged = np.arange(len(fitted.initial))
    if not problem.learned or len(problem.learned) < len(fitted.sensors):
        return unchanged
    labels = problem.labels.members.T if problem.labels else np.zeros((len(unchanged), 1))
    blocks = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    order = unchanged.copy()
    for block in np.flatnonzero(np.bincount(blocks) > 1):
        states = np.flatnonzero(blocks == block)
        order[states] = states[_order_within(problem, fitted, states)]
    return order if _interchangeable(problem, order) else unchanged


def reordered(candidate: Candidate, order: Indices) -> Candidate:
    if (order == np.arange(len(order))).all():
        return candidate
    sensors = {}
    for name in candidate.sensors:
        sensor = candidate.sensor(name)
        tables = sensor.values_of(candidate.space)
        sensors[name] = sensor.replaced({key: tables[key][order] for key in sensor.learned()})
    return replace(
        candidate.with_sensors(sensors),
        moves=candidate.moves and candidate.moves.reordered(order),
        initial=candidate.initial[order],
    )


def _order_within(problem: Problem, fitted: Candidate, states: Indices) -> Indices:
    if not problem.anchored:
        first = fitted.sensor(next(iter(problem.learned)))
        return np.argsort(first.ranking(problem.space)[states], kind="stable")
    unlike = sum(_unlike(problem, fitted, name, states) for name in problem.learned)
    unchanged = np.arange(len(states))
    if (np.argmin(unlike, axis=1) == unchanged).all():
        return unchanged
    from scipy.optimize import linear_sum_assignment

    # A tie goes to the name that a state has.
    order: Indices = linear_sum_assignment(unlike - 1e-9 * np.eye(len(states)))[1]
    return order


def _unlike(problem: Problem, fitted: Candidate, name: str, states: Indices) -> Array:
    """Return [given, fitted] squared distances between states, as this sensor sees them."""
    if not problem.locates(name):
        return np.zeros((len(states), len(states)))
    before, after = (
        each.sensor(name).profile(problem.space)[states] for each in (problem.origin, fitted)
    )
    if problem.learned[name].unknown:  # the rest of `before` is placeholders
        before, after = before[:, :1], after[:, :1]
    distances = ((before[:, None] - after) ** 2).sum(axis=2)
    return np.asarray(distances / (np.vstack([before, after]).var(axis=0).sum() or 1.0))


def _interchangeable(problem: Problem, order: Indices) -> bool:
    """Whether the states can trade names without going against what the config says."""
    origin, zeros_only = problem.origin, problem.anchored or problem.options.fresh
    if origin.moves is None:
        return False
    pairs = [
        (origin.moves.table, origin.moves.reordered(order).table, zeros_only),
        (origin.initial, origin.initial[order], zeros_only and problem.learns_initial),
    ]
    return all(
        np.array_equal(a > 0, b > 0) if loosely else np.allclose(a, b, rtol=1e-9, atol=0)
        for a, b, loosely in pairs
    )
