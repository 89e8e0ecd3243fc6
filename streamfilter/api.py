"""The Python interface: configs, models and streams."""

import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array
from streamfilter.common.errors import ConfigError, Rejected, SpecError, suggest
from streamfilter.config.load import ConfigFile, read_config
from streamfilter.learning.parameters import parameters_of
from streamfilter.model.hmm import Hmm
from streamfilter.model.spec import HmmSpec
from streamfilter.offline import decoding, inference
from streamfilter.offline.dataset import Dataset, starts_of
from streamfilter.offline.python_data import dataset_of, length_of, read_dataset, sequences_in
from streamfilter.online.engine import FilterBank
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Alert, Outcome, Result

_LIVE = int(Kind.READING)


def _at(now: float | None) -> float:
    if now is not None and not math.isfinite(now):
        raise ValueError(f"now is {now}. Give epoch seconds.")
    return time.time() if now is None else float(now)


class Stream:
    """In each method `now` is the time of arrival, by default the wall clock's.

    A bad input raises Rejected and changes nothing. One thread at a time may use a stream.
    """

    def __init__(
        self, model: Hmm, name: str, on_alert: Callable[[Alert], object] | None = None
    ) -> None:
        self._bank, self._name, self._on_alert = FilterBank(model), name, on_alert
        self._read = self._bank.sequencer.read
        self._latest: Result

    def update(
        self,
        reading: Any,
        now: float | None = None,
        delivery: Literal["live", "retained", "backlog"] = "live",
    ) -> Result:
        """Take one reading, as the `in` topic would. With no effect, return the last result."""
        if delivery == "live":
            outcome = Outcome([], [], [])
            self._read(
                _LIVE, self._name, reading, time.time() if now is None else _at(now), outcome
            )
            self._finish(outcome)
        elif delivery in ("retained", "backlog"):
            self._take(Kind[delivery.upper()], [reading], now)
        else:
            raise ValueError(f"delivery is {delivery!r}. Use live, retained or backlog.")
        return self._latest

    def command(self, command: Mapping[str, Any], now: float | None = None) -> Result | None:
        """Take a command as the `cmd` topic would. Only `forget` has no result."""
        data = dict(command) if isinstance(command, Mapping) else command
        return self._take(Kind.COMMAND, data, now)

    def availability(self, online: Mapping[str, bool], now: float | None = None) -> Result | None:
        """Say which sensors, by their fields, are up. Return a result if that changes anything."""
        for field in online.keys() - set(known := self._bank.model.fields):
            cure = suggest(str(field), known)
            raise Rejected("bad_reading", f"no sensor reads {field!r}. {cure}")
        plain = {key: np.asarray(up).tolist() for key, up in online.items()}  # numpy's own True
        return self._take(Kind.AVAILABILITY, plain, now)

    def outage(self, seconds: float, now: float | None = None) -> None:
        """Say that nothing could be heard for this long, until `now`. That time is no evidence."""
        self._take(Kind.OUTAGE, {"seconds": float(seconds), "ago": 0.0}, now)

    @property
    def due(self) -> float | None:
        """When `advance` next has something to do."""
        state = self._bank.streams.get(self._name)
        return state.due if state else None

    def advance(self, now: float | None = None) -> list[Result]:
        """Let time pass. Return the heartbeats and held-back results that fall due, in order."""
        now, results = _at(now), []
        while (due := self.due) is not None and due <= now:
            if result := self._take(Kind.WAKE, None, due):
                results.append(result)
        return results

    def _take(self, kind: int, data: Any, now: float | None) -> Result | None:
        outcome = self._bank.sequencer.take(kind, self._name, data, _at(now))
        if outcome.errors:
            raise outcome.errors[0]
        self._finish(outcome)
        return outcome.results[0] if outcome.results else None

    def _finish(self, outcome: Outcome) -> None:
        alerts = self._bank.flush()
        if outcome.results:
            self._latest = outcome.results[0]
        if alerts and self._on_alert:
            for alert in alerts:
                self._on_alert(alert)


class Model:
    """One model of a config. It never changes, so threads may share it: `fit` returns another.

    `data` is one sequence, as columns (a mapping or a DataFrame) or as readings, or else a list
    of sequences. Answers have a row for each row of the data, and a list gets a list of them.
    A bad value raises Rejected, which names its row.
    """

    def __init__(self, name: str, spec: HmmSpec, locate: Callable[[SpecError], str] = str):
        self.name, self.spec, self._lacking = name, spec, ""
        try:
            self._hmm = Hmm(name, spec)
        except SpecError as error:
            from streamfilter.learning.data import with_placeholders

            # Stand-ins cure only an absent parameter, so a real mistake is raised again.
            self._hmm, self._lacking = Hmm(name, with_placeholders(spec)), locate(error)

    def __repr__(self) -> str:
        sensors, unfitted = list(self.spec.sensors), ", not fitted" * bool(self._lacking)
        return f"<Model {self.name!r}: {len(self._hmm.states)} states, sensors {sensors}{unfitted}>"

    @property
    def hmm(self) -> Hmm:
        if self._lacking:
            raise ConfigError(self._lacking)
        return self._hmm

    @property
    def states(self) -> list[str]:
        return list(self._hmm.states)

    @property
    def parameters(self) -> dict[str, Any]:
        """The numbers as arrays in state order, under the config's own keys."""
        return parameters_of(self.hmm)

    def stream(
        self, name: str = "default", on_alert: Callable[[Alert], object] | None = None
    ) -> Stream:
        """Start a stream that takes inputs one at a time. `on_alert` is told of each event."""
        return Stream(self.hmm, name, on_alert)

    def filter(self, data: Any) -> Any:
        """Return P(state | the readings so far), as (rows, states)."""
        dataset, arrange = self._read(data)
        return arrange(inference.filtered(self.hmm, dataset))

    def smooth(self, data: Any) -> Any:
        """Return P(state | the whole sequence), as (rows, states)."""
        dataset, arrange = self._read(data)
        return arrange(dataset.by_row(inference.smoothed(self.hmm, dataset)))

    def score(self, data: Any) -> float:
        """Return the log-likelihood of all the data."""
        return float(self.scores(data).sum())

    def scores(self, data: Any) -> Array:
        """Return the log-likelihood of each sequence."""
        return inference.scores(self.hmm, read_dataset(self.hmm, data))[0]

    def decode(self, data: Any) -> tuple[Any, float]:
        """Return the most likely state indices, and the log probability of them and the data."""
        dataset, arrange = self._read(data)
        states, log_probs = decoding.decode(self.hmm, dataset)
        return arrange(dataset.by_row(states)), float(log_probs.sum())

    def stationary(self) -> Array:
        """Return each state's share of the long run, from the prior and with no evidence."""
        from streamfilter.offline.stationary import stationary_of  # scipy is slow to import

        return stationary_of(self.hmm).probs

    def fit(
        self, data: Any, iterations: int = 100, tolerance: float = 1e-6, **options: Any
    ) -> "Model":
        """Return a model learned from the data. Parameters that this one has are the start.

        `options` are those of `streamfilter fit`, such as `label`, `restarts` and `seed`.
        """
        from streamfilter.learning.fit import fit_spec

        options |= {"iterations": iterations, "tolerance": tolerance}
        return Model(self.name, fit_spec(self.name, self.spec, data, **options))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a config of this model alone, which `load` and `streamfilter run` accept."""
        from streamfilter.config.write import save_model

        save_model(self.name, self.spec, Path(path))

    def _read(self, data: Any) -> tuple[Dataset, Callable[[NDArray[Any]], Any]]:
        """Return the data set, and what cuts its rows' answers into the sequences given."""
        given, several = sequences_in(self.hmm, data)
        dataset = dataset_of(self.hmm, given)
        if not several:
            return dataset, lambda answers: answers
        as_given = dataset.answers is None
        starts = dataset.starts if as_given else starts_of([length_of(self.hmm, e) for e in given])
        return dataset, lambda answers: [answers[a:b] for a, b in pairwise(starts.tolist())]


@dataclass(frozen=True)
class Config:
    models: dict[str, Model]


def load(path: str | os.PathLike[str]) -> Config:
    """Read a config file, or raise ConfigError with the file, the place and the cure.

    A model that lacks parameters loads, for `fit`. Its other methods raise ConfigError.
    """
    file = read_config(Path(path))
    models = {}
    for name, spec in file.spec.models.items():
        with file.locating("models", name):
            models[name] = Model(name, spec, partial(_located, file, name))
    return Config(models)


def _located(file: ConfigFile, name: str, error: SpecError) -> str:
    return file.located(error, "models", name)
