"""Picking models from a config."""

from collections.abc import Iterable

from streamfilter.common.errors import ConfigError, show, suggest
from streamfilter.config.load import ConfigFile
from streamfilter.model.hmm import Hmm
from streamfilter.robot.lattice import lattice_of

MOST_COLUMNS = 1024


def chosen_models(file: ConfigFile, name: str | None) -> list[str]:
    """Return the model that `--model` names, or all of them."""
    if name is None:
        return list(file.spec.models)
    if name not in file.spec.models:
        raise ConfigError(f"{file.path}: has no model {name!r}. {suggest(name, file.spec.models)}")
    return [name]


def one_model(file: ConfigFile, name: str | None) -> str:
    names = chosen_models(file, name)
    if len(names) > 1:
        raise model_needed(file)
    return names[0]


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
