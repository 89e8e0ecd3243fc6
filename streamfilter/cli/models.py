"""Picking models from a config."""

from collections.abc import Iterable
from pathlib import Path

from streamfilter.common.errors import ConfigError, show, suggest
from streamfilter.config.load import ConfigFile, read_config
from streamfilter.model.hmm import Hmm
from streamfilter.robot.lattice import lattice_of

MOST_COLUMNS = 1024


def opened(path: Path, name: str | None, one: bool = False) -> tuple[ConfigFile, list[str]]:
    """Return a config, and the model that `--model` names or else all of them."""
    file = read_config(path)
    if name is not None and name not in file.spec.models:
        raise ConfigError(f"{file.path}: has no model {name!r}. {suggest(name, file.spec.models)}")
    names = list(file.spec.models) if name is None else [name]
    if one and len(names) > 1:
        raise model_needed(file)
    return file, names


def load_models(
    path: Path, name: str | None, one: bool = False
) -> tuple[ConfigFile, dict[str, Hmm]]:
    file, names = opened(path, name, one)
    return file, {each: compiled(file, each) for each in names}


def model_needed(file: ConfigFile) -> ConfigError:
    names = show(list(file.spec.models))
    return ConfigError(f"{file.path}: has the models {names}. Pick one with --model.")


def compiled(file: ConfigFile, name: str) -> Hmm:
    with file.locating("models", name):
        return Hmm(name, file.spec.models[name])


def too_wide(models: Iterable[Hmm]) -> tuple[str, ...]:
    """Return the keys of distributions, if a CSV column for each state would be far too many."""
    wide = any(lattice_of(model.transition) or len(model.states) > MOST_COLUMNS for model in models)
    return ("filtered", "predicted", "probs") if wide else ()
