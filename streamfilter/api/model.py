"""The model that Python programs hold."""

import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from streamfilter.api.stream import Stream
from streamfilter.common.arrays import Array
from streamfilter.common.errors import ConfigError, SpecError
from streamfilter.learning.parameters import parameters_of
from streamfilter.model.hmm import Hmm
from streamfilter.model.spec import HmmSpec
from streamfilter.offline import decoding, inference
from streamfilter.offline.dataset import Dataset, starts_of
from streamfilter.offline.shapes import dataset_of, length_of, read_dataset, sequences_in
from streamfilter.stream.results import Alert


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
            from streamfilter.learning.start import with_placeholders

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
        return inference.log_likelihoods(self.hmm, read_dataset(self.hmm, data))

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
