"""Reading a config file, and saying where its mistakes are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from streamfilter.common import limits
from streamfilter.common.document import Document, Malformed, read_document
from streamfilter.common.errors import ConfigError, SpecError, at, dotted
from streamfilter.common.schema import explain, refuse_booleans
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm

ERRORS_SHOWN = 8
_DECIMAL_COMMA = re.compile(r"(?:\[|: +|- +|[,;] +)-?(\d+),(\d+)(?![\d.]|,\d)")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    spec: ConfigSpec
    document: Document

    @contextmanager
    def locating(self, *place: str | int) -> Iterator[None]:
        """Turn a SpecError raised inside into a ConfigError that names this file and the line."""
        try:
            yield
        except SpecError as error:
            raise ConfigError(self.located(error, *place)) from None

    def located(self, error: SpecError, *place: str | int) -> str:
        """Say where in this file something is that lies under `place`."""
        return _located(self.path, self.document, SpecError(error.problem, *place, *error.place))

    def build(self) -> dict[str, Hmm]:
        """Compile every model. One that still lacks parameters is a mistake."""
        with self.locating():
            return build_models(self.spec)


def build_models(spec: ConfigSpec) -> dict[str, Hmm]:
    models = {}
    for name, model in spec.models.items():
        with at("models", name):
            models[name] = Hmm(name, model)
    return models


def read_config(path: Path) -> ConfigFile:
    """Parse and validate a config, without compiling its models."""
    try:
        document = read_document(_read(path), path)
    except Malformed as error:
        raise ConfigError(f"{path}:{error.line}: {error.problem}") from None
    if not isinstance(document.data, dict):
        found = "is empty" if document.data is None else "is not a YAML mapping"
        raise ConfigError(f"{path}:1: {found}. Start it with `models:`.")
    try:
        spec = ConfigSpec.model_validate(document.data, context={"folder": path.parent})
        refuse_booleans(document.data, spec)
    except (ValidationError, SpecError) as error:
        problems = [error] if isinstance(error, SpecError) else explain(error, document.data)
        lines = (_located(path, document, each) for each in problems[:ERRORS_SHOWN])
        raise ConfigError("\n".join(dict.fromkeys(lines))) from None
    return ConfigFile(path, spec, document)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(raw) > limits.CONFIG_BYTES:
        raise ConfigError(f"{path}: is over {limits.CONFIG_BYTES >> 20} MiB. Use sparse rows.")
    return raw


def _located(path: Path, document: Document, error: SpecError) -> str:
    line = document.line(error.place)
    place = f"{dotted(error.place)}: " if error.place else ""
    return f"{path}:{line}: {place}{error.problem}{_hint(document.text, line)}"


def _hint(text: str, line: int) -> str:
    """A decimal comma splits a number in two, and the error that follows would not say so."""
    written = text.split("\n", line)[line - 1].partition("#")[0]
    # Commas that have no spaces after any of them, as in [0,0,4,4], are just separators.
    if (", " in written or written.count(",") == 1) and (comma := _DECIMAL_COMMA.search(written)):
        return f" If {comma[1]},{comma[2]} is one number, write it {comma[1]}.{comma[2]}."
    return ""
