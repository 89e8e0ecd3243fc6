"""The keys of the whole config file, with the sensor families of ours and of installed packages."""

import functools
import operator
from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import AfterValidator, ByteSize, Field, WithJsonSchema

from streamfilter.common.errors import ConfigError, SpecError
from streamfilter.common.schema import Duration, FilePath, Name, Section, shorthand
from streamfilter.model.sensor import Sensor
from streamfilter.model.sensors.categorical import Categorical
from streamfilter.model.sensors.gaussian import Gaussian
from streamfilter.model.sensors.likelihood import Likelihood
from streamfilter.model.sensors.mixture import Mixture
from streamfilter.model.sensors.multivariate import Multivariate
from streamfilter.model.sensors.poisson import Poisson
from streamfilter.model.sensors.student import Student
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Transition
from streamfilter.model.transitions.choose import choose_transition
from streamfilter.robot.beacon import Beacon
from streamfilter.robot.landmark import Landmark
from streamfilter.robot.laser import Laser
from streamfilter.robot.motion import grid_transition
from streamfilter.robot.spec import GridSpec

ENTRY_POINTS = "streamfilter.sensors"
_BUILT_IN = (
    Beacon, Categorical, Gaussian, Landmark, Laser, Likelihood,
    Mixture, Multivariate, Poisson, Student,
)  # fmt: skip


def _types(family: type[Sensor]) -> tuple[str, ...]:
    return get_args(family.model_fields["type"].annotation)


def _installed() -> Iterator[tuple[str, type[Sensor]]]:
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            family = entry.load()
        except Exception as error:
            raise ConfigError(
                f"the sensor family {entry.value} does not load ({error}). "
                "Mend its package, or uninstall it."
            ) from error
        if not (isinstance(family, type) and issubclass(family, Sensor) and _types(family)):
            raise ConfigError(
                f"{entry.value} is not a sensor family. "
                'Derive it from Sensor, and give it `type: Literal["name"]`.'
            )
        yield entry.value, family


def _families() -> dict[str, type[Sensor]]:
    found: dict[str, type[Sensor]] = {name: each for each in _BUILT_IN for name in _types(each)}
    for origin, family in _installed():
        for name in _types(family):
            if found.setdefault(name, family) is not family:
                raise ConfigError(f"{origin} has the type {name!r}, which is taken. Rename it.")
    return dict(sorted(found.items()))


FAMILIES = _families()

if TYPE_CHECKING:
    AnySensor = Sensor
else:
    _union = functools.reduce(operator.or_, FAMILIES.values())
    AnySensor = Annotated[_union, Field(discriminator="type")]


Size = Annotated[
    ByteSize, Field(gt=0), WithJsonSchema({"type": ["string", "integer"], "examples": ["500MB"]})
]


def _starts_a_topic(prefix: str) -> str:
    if not prefix.isprintable() or "+" in prefix or "#" in prefix or prefix[0] == "$":
        raise SpecError("is the start of a topic. Leave out +, # and a leading $.")
    return prefix.rstrip("/")


class ModelSpec(HmmSpec):
    grid: GridSpec | None = None
    """States and their moves, from a floor cut into cells."""
    sensors: dict[Name, AnySensor] = {}
    """What is observed. Sensors are independent given the state."""

    def build_transition(self) -> Transition:
        if self.plans and not self.actions:
            raise SpecError("needs `actions`. Add them.", "plans")
        return grid_transition(self, self.grid) if self.grid else choose_transition(self)


class MqttSpec(Section):
    version: Annotated[Literal["auto", "3.1.1", "5", 5], AfterValidator(str)] = "auto"
    """The protocol. `auto` tries 5, then 3.1.1."""
    username: Name | None = None
    """Or the variable STREAMFILTER_USERNAME."""
    password_file: FilePath | None = None
    """A file that holds the password. Or the variable STREAMFILTER_PASSWORD."""
    ca_file: FilePath | None = None
    """The authority that signed the broker's certificate, if the system does not know it."""
    cert_file: FilePath | None = None
    """Our certificate, for a broker that asks for one."""
    key_file: FilePath | None = None
    """Its private key, unless `cert_file` holds that too."""


class LimitsSpec(Section):
    streams: Annotated[int, Field(ge=1)] = 1_000_000
    """How many streams there may be. A reading for one more is rejected."""
    disk: Size = ByteSize(20 * 10**9)
    """What all streams' buffers may come to. A reading for one more stream is rejected."""
    memory: Size = ByteSize(10**9)
    """What the buffers in memory may come to. The longest idle streams leave first."""
    idle: Duration = 900.0
    """How long a silent stream stays in memory. It comes back whole when it is needed."""


class RecordSpec(Section):
    folder: FilePath
    """Where to write the recording, as JSON Lines."""
    keep: Size = ByteSize(10**9)
    """How much of it to keep. The oldest files go first."""


class ServiceKeys(Section):
    broker: str | None = None
    """The broker's URL: mqtt://, mqtts://, ws:// or wss://. Without one, an embedded broker."""
    prefix: Annotated[Name, AfterValidator(_starts_a_topic)] = "streamfilter"
    """The start of every topic."""
    mqtt: MqttSpec = MqttSpec()
    """Protocol, credentials and TLS."""
    limits: LimitsSpec = LimitsSpec()
    """Bounds on streams, memory and disk."""
    record: RecordSpec | None = None
    """Record every input, for `replay` and `fit`."""


def _plain_topic(prefix: str) -> str:
    if not prefix.isprintable() or "+" in prefix or "#" in prefix:
        raise SpecError("is part of a topic. Leave out + and #.")
    return prefix.rstrip("/")


class HomeAssistantSpec(Section):
    prefix: Annotated[Name, AfterValidator(_plain_topic)] = "homeassistant"
    """Home Assistant's discovery prefix."""
    status_topic: Annotated[Name, AfterValidator(_plain_topic)] = "homeassistant/status"
    """Where it says `online` when it starts."""
    models: list[Name] | None = None
    """The models whose streams it is told of. By default all."""


class FeedConfigKeys(Section):
    """Keys at the top of the config."""

    home_assistant: Annotated[HomeAssistantSpec | None, shorthand("prefix")] = None
    """With `true`, each stream appears in Home Assistant as a device, by MQTT discovery."""


# A worker has up to three subscriptions for each, and one connection carries 256.
MOST_PARTITIONS = 84


class ClusterSpec(Section):
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")] = "streamfilter"
    """Names the PostgreSQL schema, and RabbitMQ's exchanges and streams."""
    database: Annotated[str | None, Field(repr=False)] = None
    """PostgreSQL's URL. Or the variable STREAMFILTER_DATABASE."""
    nodes: Annotated[list[str], Field(repr=False)] = []
    """The MQTT URL of each RabbitMQ node, if there is more than `broker`."""
    partitions: Annotated[int, Field(ge=1, le=MOST_PARTITIONS)] = 12
    """The most workers that can share the load. It cannot be changed later."""
    keep: Annotated[Duration, Field(ge=1)] = 86400.0
    """How long RabbitMQ keeps input, read or not."""
    keep_size: Size = ByteSize(10**9)
    """How much input RabbitMQ keeps in each of its streams, of which a partition has two."""
    heartbeat: Annotated[Duration, Field(ge=1, le=60)] = 2.0
    """A worker that is silent for two to three of these loses its partitions."""
    nested_names: bool = False
    """Accept stream names such as `site/lab`. RabbitMQ then takes `site.lab` for that stream."""


class ClusterKeys(Section):
    cluster: ClusterSpec = ClusterSpec()
    """For `streamfilter worker`: RabbitMQ, PostgreSQL and the partitions."""


def _fits_a_topic(name: str) -> str:
    if not name.isprintable() or any(character in name for character in "/+#"):
        raise SpecError("a model's name is one level of a topic. Leave out /, + and #.")
    return name


class ConfigSpec(ServiceKeys, FeedConfigKeys, ClusterKeys):
    """A streamfilter config."""

    models: Annotated[
        dict[Annotated[Name, AfterValidator(_fits_a_topic)], ModelSpec], Field(min_length=1)
    ]
    """The models, by the name that their topics carry."""
