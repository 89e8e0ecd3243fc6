"""Loading a config."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from streamfilter.api.model import Model
from streamfilter.common.errors import SpecError
from streamfilter.config.load import ConfigFile, read_config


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
