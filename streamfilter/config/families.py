"""The sensor families that a config may name: ours, and those of installed packages."""

import functools
import operator
from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, get_args

from pydantic import Field

from streamfilter.common.errors import ConfigError
from streamfilter.model.sensor import Sensor
from streamfilter.model.sensors.categorical import Categorical
from streamfilter.model.sensors.gaussian import Gaussian
from streamfilter.model.sensors.likelihood import Likelihood
from streamfilter.model.sensors.mixture import Mixture
from streamfilter.model.sensors.multivariate import Multivariate
from streamfilter.model.sensors.poisson import Poisson
from streamfilter.model.sensors.student import Student
from streamfilter.robot.beacon import Beacon
from streamfilter.robot.landmark import Landmark
from streamfilter.robot.laser import Laser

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
