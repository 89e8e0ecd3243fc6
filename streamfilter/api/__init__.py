"""The Python interface."""

from streamfilter.api.config import Config, load
from streamfilter.api.model import Model
from streamfilter.api.stream import Stream
from streamfilter.common.errors import ConfigError, Failure, Rejected
from streamfilter.stream.results import Alert, Result

__all__ = [
    "Alert",
    "Config",
    "ConfigError",
    "Failure",
    "Model",
    "Rejected",
    "Result",
    "Stream",
    "load",
]
