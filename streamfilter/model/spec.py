"""The keys of one model."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from streamfilter.common import limits
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import (
    OR_OFF,
    Duration,
    Name,
    PerState,
    Probability,
    Section,
    form,
    shorthand,
)
from streamfilter.model.sensor import Sensor
from streamfilter.model.sources import SourceSpec
from streamfilter.model.stamps import ClockSpec
from streamfilter.model.transition import Transition

Threshold = Annotated[float, Field(gt=0, le=1)]


class Limit(Section):
    sensor: Name
    """A sensor of one number."""
    under: float | None = None
    """The alert is on while the sensor's latest value is under this."""
    over: float | None = None
    """The alert is on while the sensor's latest value is over this."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.under is None and self.over is None:
            raise SpecError("has no limit. Give it `under` or `over`.")
        if self.under is not None and self.over is not None and self.under >= self.over:
            raise SpecError("would always be on. Make `under` less than `over`.")
        return self


class AlertSpec(Section):
    when: Annotated[
        Annotated[Name, Tag("<list>")] | Annotated[Limit, Tag("<mapping>")], Discriminator(form)
    ]
    """The state or group to watch, or a limit on a sensor's value."""
    after: Name | None = None
    """Raise only once for each stay in this state or group, and never without one."""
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

    @property
    def clears_under(self) -> float:
        return self.below or self.above / 2

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for key in ("within", "above", "below") if isinstance(self.when, Limit) else ():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise SpecError("is for a state's probability, not a limit. Remove it.", key)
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


class FeedKeys(Section):
    """Keys that fit a model to a feed. They are no part of its fingerprint."""

    sources: list[SourceSpec] = []
    """Topics that devices already publish on, and how to read them."""
    clock: Annotated[ClockSpec, shorthand("use")] = ClockSpec()
    """How stamps are read, or `arrival` to ignore them."""
    heartbeat: Annotated[Duration | Literal["off"] | None, OR_OFF] = None
    """How often a silent timed stream publishes. 5m by default; sooner with holds or alerts."""
    stale_after: Duration | None = None
    """The silence after which a stream is marked stale, and the alert `stale` is raised."""
    alerts: dict[Name, AlertSpec] = {}
    """Alerts, by name."""
    publish: PublishSpec = PublishSpec()
    """Which results are published, and how."""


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

    @property
    def watched(self) -> bool:
        """Whether alerts, silence or the publish policy follow each result."""
        policy = self.publish
        selective = policy.steady or policy.on_change or policy.min_interval
        timed_out = any(isinstance(each.stale_after, float) for each in self.sensors.values())
        return bool(self.alerts or self.stale_after or timed_out or selective)

    @abstractmethod
    def build_transition(self) -> Transition:
        """Return the kind of transition that the keys ask for, or raise SpecError."""

    def refuse_with(self, chosen: str, *keys: str) -> None:
        if key := self.first_given(*keys):
            raise SpecError(f"cannot go with `{chosen}`. Keep one of the two.", key)

    def first_given(self, *keys: str) -> str | None:
        fields = type(self).model_fields
        return next((key for key in keys if getattr(self, key) != fields[key].default), None)
