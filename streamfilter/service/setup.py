"""Everything that one version of the config file decides."""

from dataclasses import dataclass
from pathlib import Path

from streamfilter.config.load import read_config
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.online.engine import Engine
from streamfilter.service.outputs import Outputs
from streamfilter.service.routing import Router
from streamfilter.service.stats import Stats


@dataclass(frozen=True)
class Setup:
    path: Path
    spec: ConfigSpec
    models: dict[str, Hmm]
    router: Router
    outputs: Outputs


def load_setup(path: Path, stats: Stats) -> Setup:
    """Read a config and compile its kernels, or raise ConfigError."""
    file = read_config(path)
    models = file.build()
    with file.locating():
        router, outputs = Router(file.spec, models), Outputs(file.spec, models, stats)
    Engine(models).warm()
    return Setup(path, file.spec, models, router, outputs)
