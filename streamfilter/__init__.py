"""Hidden Markov filtering, prediction and smoothing of sensor streams."""

import importlib
from typing import TYPE_CHECKING, Any

from streamfilter.common.errors import ConfigError, Failure, Rejected
from streamfilter.stream.results import Alert, Result

if TYPE_CHECKING:
    from streamfilter.api import Config, Model, Stream, load

__all__ = [
    "Alert", "Config", "ConfigError", "Failure", "Model", "Rejected", "Result", "Stream", "load",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Importing numba takes longer than `streamfilter --help` should.
    if name in __all__:
        return getattr(importlib.import_module("streamfilter.api"), name)
    raise AttributeError(f"module 'streamfilter' has no attribute {name!r}")
