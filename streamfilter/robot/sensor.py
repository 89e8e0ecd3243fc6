"""What the sensors of a robot on a grid have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError
from streamfilter.common.values import NO_EVIDENCE, Parser, is_missing, with_sentinels
from streamfilter.model.sensor import Scorer, Sensor, ValueTest
from streamfilter.model.sensors.vector import unwrapped
from streamfilter.model.transition import Transition
from streamfilter.robot.lattice import START, Lattice, Pose, lattice_of
from streamfilter.robot.odometry import Seen, View

# Given a view and the layers' places (headings, 3), adds log-likelihoods to (headings, cells).
ViewScorer = Callable[[View, Array, Array], None]
# Two draws of the same normal noise differ by this many deviations once in 45,000 times.
ALIKE_WITHIN = 6.0


class PoseSensor(Sensor):
    """A value is parsed to a list of views (see odometry.py), each scored on its own."""

    @abstractmethod
    def view_parser(self) -> Callable[[Any], list[View]]:
        """Return the function that reads a value that is present."""

    @abstractmethod
    def view_scorer(self, lattice: Lattice) -> ViewScorer: ...

    @abstractmethod
    def view_test(self, lattice: Lattice) -> Callable[[View], bool]:
        """Compile a quick test that is false of a view that no place on the floor could give."""

    @abstractmethod
    def alike(self, old: View, new: View) -> bool:
        """Say whether two views of one subject differ by no more than noise."""

    @abstractmethod
    def observe(self, lattice: Lattice, pose: Pose, rng: np.random.Generator) -> Any:
        """Draw the value that a reading from this pose would carry."""

    def parser(self, space: Transition) -> Parser:
        views_of = self.view_parser()

        def parse(raw: Any) -> list[View] | None:
            if isinstance(raw, str):  # as from a CSV cell
                raw = None if raw.strip().lower() in NO_EVIDENCE else unwrapped(raw)
            if raw is None or (isinstance(raw, float) and raw != raw):
                return None
            return views_of(raw) or None

        return with_sentinels(parse, self.missing)

    def pack(self, values: Sequence[Any]) -> Any:
        return np.fromiter(values, object, len(values))

    def scorer(self, space: Transition) -> Scorer:
        lattice = self._lattice(space)
        add_view = self.view_scorer(lattice)

        def score(values: Sequence[Any], out: Array) -> None:
            for value, row in zip(values, out):
                if not is_missing(value):
                    views, *frames = value if isinstance(value, Seen) else (value, START, START)
                    layers = lattice.layers(*frames)
                    for view in views:
                        add_view(view, layers, row.reshape(lattice.headings, -1))

        return score

    def value_test(self, space: Transition) -> ValueTest:
        is_possible = self.view_test(self._lattice(space))
        return lambda views: any(map(is_possible, views))

    def sample(self, space: Transition, states: Indices, rng: np.random.Generator) -> list[Any]:
        lattice = self._lattice(space)
        return [self.observe(lattice, lattice.pose(state), rng) for state in states.tolist()]

    def _lattice(self, space: Transition) -> Lattice:
        if (lattice := lattice_of(space)) is None:
            raise SpecError(f"is a {self.type} sensor, which needs a `grid`. Give the model one.")
        if self.hold:
            raise SpecError("does not apply to a robot's sensor. Remove it.", "hold")
        return lattice
