"""Reading data for a model that may lack parameters, from files or from Python.

Placeholders stand in for what it lacks, after any states have been split into sub-states.
"""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common import limits
from streamfilter.common.errors import ConfigError, Failure, Rejected, SpecError, at, suggest
from streamfilter.io.data import Data
from streamfilter.learning.labels import Labels, read_labels
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensors.learnable import Learnable
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transitions.choose import named_states
from streamfilter.offline import python_data
from streamfilter.offline.builder import from_rows
from streamfilter.offline.dataset import Dataset
from streamfilter.offline.python_data import rows_in, sequences_in
from streamfilter.offline.tables import cells, has_columns, is_column
from streamfilter.stream.inputs import Kind
from streamfilter.stream.parsing import parser_of
from streamfilter.stream.recording import Row

# A key of the readings to its raw values.
Column = Callable[[str], Iterable[Any]]
ANY_VALUES = ("any", [0.0, 0.0])  # a symbol and a vector, for when there is no data to see


def with_placeholders(spec: HmmSpec, column: Column | None = None) -> HmmSpec:
    """Fill in every parameter that is absent. The data shows symbols and vectors' lengths."""
    spec = spec.model_copy(update=_placeholder_moves(spec))
    lacking = {
        name: sensor
        for name, sensor in spec.sensors.items()
        if isinstance(sensor, Learnable) and absent(sensor)
    }
    if not lacking:
        return spec
    count, sensors = len(spec.build_transition().states), dict(spec.sensors)
    for name, sensor in lacking.items():
        with at("sensors", name):
            raw = column(sensor.keys(name)[0]) if column else ANY_VALUES
            made = sensor.placeholders(count, raw)
        sensors[name] = sensor.replaced({k: made[k] for k in made if getattr(sensor, k) is None})
    return spec.model_copy(update={"sensors": sensors})


def absent(sensor: Learnable) -> list[str]:
    return [name for name in sensor.parameters if getattr(sensor, name) is None]


def lacks_moves(spec: HmmSpec) -> bool:
    """Whether nothing says how the states move. `rates: {}` asks for rates to be learned."""
    given = (spec.transition, spec.rates, spec.dwell, spec.graph, spec.grid, *spec.actions.values())
    return not any(given)


def _placeholder_moves(spec: HmmSpec) -> dict[str, Any]:
    blank_actions = [name for name, rows in spec.actions.items() if not rows]
    if not lacks_moves(spec) and not blank_actions:
        return {}
    count = len(named_states(spec))
    if count**spec.order > limits.DENSE_STATES:
        raise SpecError(
            f"comes to over {limits.DENSE_STATES:,} hidden states, too many to learn every move "
            "between. Use fewer, or give a `graph`.",
            "states",
        )
    even = np.full((count,) * (spec.order + 1), 1 / count).tolist()
    if spec.rates is not None:
        return {"rates": (1 - np.eye(count)).tolist()}
    actions = spec.actions | dict.fromkeys(blank_actions, even)
    return {"actions": actions} | ({"transition": even} if lacks_moves(spec) else {})


def with_substates(spec: HmmSpec, counts: int | Mapping[str, int]) -> HmmSpec:
    """Split states into `name_1`, `name_2`, ..., and make each old name a group."""
    states = named_states(spec)
    wanted = dict(counts) if isinstance(counts, Mapping) else dict.fromkeys(states, counts)
    for name, count in wanted.items():
        if name not in states:
            raise SpecError(f"has no state {name!r} to split. {suggest(name, states)}", "states")
        if not 1 <= count <= limits.DENSE_STATES:
            raise SpecError(f"cannot be split in {count}. Use 1 to {limits.DENSE_STATES:,}.")
    per_state = [not lacks_moves(spec), spec.prior, spec.start]
    for sensor in spec.sensors.values():
        given = [getattr(sensor, name) for name in sensor.parameters]
        per_state += [not isinstance(sensor, Learnable), *(_is_table(each) for each in given)]
    if any(per_state):
        raise SpecError(
            "has parameters for its states, so they cannot be split. Remove the parameters, or "
            "list the sub-states under `states` and gather them under `groups`."
        )
    split = {
        name: [f"{name}_{number}" for number in range(1, count + 1)]
        for name, count in wanted.items()
        if count > 1
    }

    def parts(names: Iterable[str]) -> list[str]:
        return [part for name in names for part in split.get(name, [name])]

    groups = split | {name: parts(members) for name, members in spec.groups.items()}
    return spec.model_copy(update={"states": parts(states), "groups": groups})


def _is_table(parameter: Any) -> bool:
    return isinstance(parameter, list | dict)


class TrainingData(NamedTuple):
    """Data that has been read for a model."""

    given: HmmSpec  # as the user wrote it
    model: Hmm  # with placeholders for what that lacks
    dataset: Dataset
    labels: Labels | None
    where: Callable[[int], str]  # names a source row


def restructured(
    spec: HmmSpec, labels: Mapping[Any, str] | None, substates: int | Mapping[str, int] | None
) -> HmmSpec:
    """Apply the options that change a config's own keys."""
    if labels:
        meanings = spec.labels | {str(label): name for label, name in labels.items()}
        spec = spec.model_copy(update={"labels": meanings})
    return spec if substates is None else with_substates(spec, substates)


def model_to_fit(
    draft: Hmm,
    spec: HmmSpec,
    rows: Callable[[], Iterable[Row]],
    recorded: Iterable[Row],
    keep: Collection[str],
) -> Hmm:
    """Return the model with placeholders that suit the rows, and a first belief to learn."""

    def column(key: str) -> Iterator[Any]:
        for row in rows():
            for reading in row.readings if row.model in (None, draft.name) else ():
                with suppress(Rejected):
                    yield parser_of(draft).fields(reading).get(key)

    spec = with_placeholders(spec, column)
    if not (spec.first_given("prior", "start", "graph") or "start" in keep):
        commands = (row.reading for row in recorded if row.kind == Kind.COMMAND)
        # With a `start`, the belief of a `set` would be of the next step and not of this one.
        stated = any(isinstance(each, dict) and each.get("op") == "set" for each in commands)
        spec = spec.model_copy(update={"prior" if stated else "start": draft.initial.tolist()})
    return Hmm(draft.name, spec)


def from_files(
    data: Data, name: str, spec: HmmSpec, label: str | None, keep: Collection[str] | None
) -> TrainingData:
    """Read the files for a model that is to be fitted or, if `keep` is None, used as it is."""
    model = Hmm(name, spec if keep is None else with_placeholders(spec))
    rows = list(data.rows({name: model}, label))
    if keep is not None:
        model = model_to_fit(model, spec, lambda: rows, rows, keep)

    def reject(row: Row, error: Rejected) -> None:
        data.reject(row, error)
        row.label = None

    dataset = from_rows(model, rows, reject)
    for row in rows:
        row.reading = None  # the data set has what matters, in a tenth of the memory
    if not len(dataset):
        raise Failure("every row was rejected.")
    labels = None if label is None else read_labels(model, [row.label for row in rows])
    if labels and labels.note:
        print(f"note: {labels.note}", file=sys.stderr)
    return TrainingData(spec, model, dataset, labels, lambda k: f"{rows[k].file}:{rows[k].line}")


def from_python(
    name: str, spec: HmmSpec, data: Any, label: str | None, keep: Collection[str]
) -> TrainingData:
    """Read data as Python holds it."""
    if spec.grid is not None:
        raise ConfigError("a grid model is fitted from a survey. Use `streamfilter fit`.")
    first = data[0] if isinstance(data, list | tuple) and data else None

    def glimpse(key: str) -> list[Any]:
        """Readings are told from sequences by parsing one, which needs a vector's length."""
        value: Any = first.get(key) if isinstance(first, Mapping) else None
        is_flat = is_column(value) and len(value) and not is_column(next(iter(value)))
        return [value, *ANY_VALUES] if is_flat else [*ANY_VALUES]

    draft = Hmm(name, with_placeholders(spec, glimpse))
    sequences, _ = sequences_in(draft, data)
    recorded = rows_in(draft, [*filter(python_data.is_recording, sequences)])
    model = model_to_fit(draft, spec, lambda: rows_in(draft, sequences), recorded, keep)
    dataset, labels = python_data.dataset_of(model, sequences), None
    if label is not None:
        labels = read_labels(
            model, [each for own in sequences for each in _cells(model, own, label)]
        )

    def where(row: int) -> str:
        return dataset.where(int(np.flatnonzero(dataset.updates.rows == row)[-1]))

    return TrainingData(spec, model, dataset, labels, where)


def _cells(model: Hmm, sequence: Any, key: str) -> Any:
    """Return a key's value in each row."""
    if not has_columns(sequence):
        return [row.get(key) if isinstance(row, Mapping) else None for row in cells(sequence)]
    return (
        cells(sequence[key]) if key in sequence else [None] * python_data.length_of(model, sequence)
    )
