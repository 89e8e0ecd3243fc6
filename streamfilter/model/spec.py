"""The keys of one model."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from streamfilter.common import limits
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import Duration, Name, PerState, Probability, Section, shorthand
from streamfilter.model.sensor import Sensor
from streamfilter.model.sources import SourceSpec
from streamfilter.model.stamps import ClockSpec
from streamfilter.model.transition import Transition

Threshold = Annotated[float, Field(gt=0, le=1)]


class AlertSpec(Section):
    when: Name
    """The state or group to watch."""
    within: Name | None = None
    """Watch the probability of reaching it within this horizon, not of being in it now."""
    above: Threshold = 0.9
    """Raise at this probability or more."""
    below: Threshold | None = None
    """Clear under this probability. Half of `above` by default."""
    lasting: Duration | None = Field(None, alias="for")
    """Raise only once the probability has stayed up this long."""
    latch: bool = False
    """Stay raised until acknowledged."""

    @model_validator(mode="after")
    def _clears_lower(self) -> Self:
        if self.below is not None and self.below > self.above:
            raise SpecError(f"is over `above`. Use {self.above:g} or less.", "below")
        return self


class Steady(Section):
    above: Threshold = 0.7
    """A state is announced once it is the likeliest and has this probability or more."""
    lasting: Duration | None = Field(None, alias="for")
    """And has kept that up this long."""


class PublishSpec(Section):
    on_change: Annotated[Threshold, Field(strict=True)] | bool = False
    """Publish only when the state changes or, with a number, a probability moves that much."""
    min_interval: Duration | None = None
    """Publish a stream's results at most this often. The last one is always delivered."""
    retain: bool = False
    """Have the broker keep each stream's newest result."""
    steady: Annotated[Steady | None, shorthand("above")] = None
    """Add `announced` to results: a state that changes only when the belief clearly has."""


def _false_is_off(value: Any) -> Any:
    return "off" if value is False else value


class FeedKeys(Section):
    """Keys that fit a model to a feed. They are no part of its fingerprint."""

    sources: list[SourceSpec] = []
    """Topics that devices already publish on, and how to read them."""
    clock: Annotated[ClockSpec, shorthand("use")] = ClockSpec()
    """How stamps are read, or `arrival` to ignore them."""
    heartbeat: Annotated[Duration | Literal["off"] | None, BeforeValidator(_false_is_off)] = None
    """How often a silent timed stream publishes. 5m by default; sooner with holds or alerts."""
    stale_after: Duration | None = None
    """The silence after which a stream is marked stale, and the alert `stale` is raised."""
    alerts: dict[Name, AlertSpec] = {}
    """Alerts, by name."""
    publish: PublishSpec = PublishSpec()
    """Which results are published, and how."""

    @property
    def watched(self) -> bool:
        """Whether alerts or the publish policy follow each result."""
        policy = self.publish
        selective = policy.steady or policy.on_change or policy.min_interval
        return bool(self.alerts or self.stale_after or selective)


PLAN_ACTIONS = 1000


class GraphSpec(Section):
    edges: Any
    """A list of [from, to] or [from, to, weight], or each state's neighbours by its name."""
    directed: bool = False
    """Whether an edge leads one way only, as a link does."""
    stay: Probability = 0.0
    """The chance of staying put for a time step."""
    teleport: Probability = 0.0
    """The chance of jumping to any state in a time step."""


class SpaceKeys(Section):
    """Keys that give the states and their moves in place of one matrix."""

    graph: GraphSpec | None = None
    """States and their moves, from rooms, aisles or links."""
    grid: Any = None
    """States and their moves, from a floor cut into cells."""
    actions: dict[Name, PerState[Any]] = {}
    """A transition for each value of a reading's `action`."""
    plans: Annotated[
        dict[Name, Annotated[list[Name], Field(min_length=1, max_length=PLAN_ACTIONS)]],
        Field(max_length=limits.HORIZONS),
    ] = {}
    """Named lists of actions. Each is a prediction: the belief after taking them."""


BufferLength = Annotated[int, Field(ge=0, le=limits.BUFFER_ENTRIES, strict=True)]


class HmmSpec(FeedKeys, SpaceKeys):
    """A model's keys. The config's ModelSpec adds what plugs in: sensor families and grids."""

    states: Annotated[list[Name], Field(min_length=1)] | None = None
    """The names of the hidden states."""
    prior: PerState[Probability] | None = None
    """The distribution one time step before the first reading. Uniform by default."""
    start: PerState[Probability] | None = None
    """The distribution at the first reading itself, instead of `prior`."""
    order: Literal[1, 2] = 1
    """With 2, `transition` is indexed [before][from][to]."""
    transition: PerState[Any] | None = None
    """The probability of each move in one time step, indexed [from][to]."""
    period: Duration | None = None
    """The length of a time step. Readings then land on steps by their stamps."""
    rates: PerState[PerState[float]] | None = None
    """Continuous time: moves per second, indexed [from][to]. The diagonal is implied."""
    dwell: Any = None
    """How long states last, in place of `transition` or `rates`: a duration, or one per state."""
    hold_every: Duration | None = None
    """In continuous time, how often a held value counts as evidence. 1m by default."""
    sensors: dict[Name, Sensor] = {}
    """What is observed. Sensors are independent given the state."""
    predict: Annotated[list[Name], Field(max_length=limits.HORIZONS)] | None = None
    """How far ahead to predict: steps, or durations on a timed model. [1] by default."""
    lag: BufferLength | None = None
    """How many entries back the smoothed belief lies. 10 by default."""
    buffer: BufferLength | None = None
    """How many entries a stream keeps: at least lag + 1."""
    groups: dict[Name, list[Name]] = {}
    """Named sums of states."""
    labels: dict[Name, Name] = {}
    """For `fit` and `evaluate`: the state or group that each label means. "*" is all others."""
    top: Annotated[int, Field(ge=1, strict=True)] | None = None
    """How many of the likeliest states a distribution lists. By default all, or 16 above 64."""
    path: bool = False
    """Report the most likely path over the buffer."""
    forecast: bool = False
    """Report a forecast of each sensor's next value."""
    shares: bool = False
    """Report each sensor's share of the last update."""

    @abstractmethod
    def build_transition(self) -> Transition:
        """Return the kind of transition that the keys ask for, or raise SpecError."""

    def refuse_with(self, chosen: str, *keys: str) -> None:
        if key := self.first_given(*keys):
            raise SpecError(f"cannot go with `{chosen}`. Keep one of the two.", key)

    def first_given(self, *keys: str) -> str | None:
        fields = type(self).model_fields
        return next((key for key in keys if getattr(self, key) != fields[key].default), None)
