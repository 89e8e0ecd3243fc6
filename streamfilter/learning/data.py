"""Reading data for a model that may lack parameters."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from streamfilter.common.errors import ConfigError, Rejected
from streamfilter.learning.labels import read_labels
from streamfilter.learning.problem import TrainingData
from streamfilter.learning.start import ANY_VALUES, with_placeholders, with_substates
from streamfilter.model.hmm import Hmm
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transitions.choose import named_states
from streamfilter.offline.shapes import dataset_of, is_recording, length_of, rows_in, sequences_in
from streamfilter.offline.tables import cells, has_columns, is_column
from streamfilter.stream.inputs import Kind
from streamfilter.stream.parsing import parser_of
from streamfilter.stream.recording import Row


def restructured(
    spec: HmmSpec, labels: Mapping[Any, str] | None, substates: int | Mapping[str, int] | None
) -> HmmSpec:
    """Apply the options that change a config's own keys."""
    if labels:
        meanings = spec.labels | {str(label): name for label, name in labels.items()}
        spec = spec.model_copy(update={"labels": meanings})
    return spec if substates is None else with_substates(spec, substates)


def filled_in(draft: Hmm, spec: HmmSpec, rows: Callable[[], Iterable[Row]]) -> HmmSpec:
    """Return the spec with placeholders that suit the symbols and vectors in the rows."""
    parser = parser_of(draft)

    def column(key: str) -> Iterator[Any]:
        for row in rows():
            for reading in row.readings if row.model in (None, draft.name) else ():
                with suppress(Rejected):
                    yield parser.fields(reading).get(key)

    return with_placeholders(spec, column)


def with_first_belief(name: str, spec: HmmSpec, keep: Collection[str], stated: bool) -> Hmm:
    """Give the model a `start` to learn, unless the config has its own.

    Where `set` commands have `stated` beliefs it is a `prior`, which leaves them their meaning.
    """
    if not (spec.first_given("prior", "start", "graph") or "start" in keep):
        count = len(named_states(spec))
        spec = spec.model_copy(update={"prior" if stated else "start": [1 / count] * count})
    return Hmm(name, spec)


def read_training(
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
    filled = filled_in(draft, spec, lambda: rows_in(draft, sequences))
    stated = any(map(states_belief, rows_in(draft, [*filter(is_recording, sequences)])))
    model = with_first_belief(name, filled, keep, stated)
    dataset, labels = dataset_of(model, sequences), None
    if label is not None:
        labels = read_labels(
            model, [each for own in sequences for each in _cells(model, own, label)]
        )

    def where(row: int) -> str:
        return dataset.where(int(np.flatnonzero(dataset.updates.rows == row)[-1]))

    return TrainingData(spec, model, dataset, labels, where)


def states_belief(row: Row) -> bool:
    return (
        row.kind == Kind.COMMAND
        and isinstance(row.reading, dict)
        and row.reading.get("op") == "set"
    )


def _cells(model: Hmm, sequence: Any, key: str) -> Any:
    """Return a key's value in each row."""
    if not has_columns(sequence):
        return [row.get(key) if isinstance(row, Mapping) else None for row in cells(sequence)]
    return cells(sequence[key]) if key in sequence else [None] * length_of(model, sequence)
