"""What `check` says about each model."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.filesize import decimal

from streamfilter.cli.models import compiled
from streamfilter.config.load import ConfigFile
from streamfilter.config.warnings import warnings_about
from streamfilter.io.terminal import printable
from streamfilter.model.hmm import LISTED_IN_FULL, Hmm
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transitions.choose import named_states
from streamfilter.offline.decoding import gaps_undecodable, undecodable
from streamfilter.service.mqtt.address import address_of
from streamfilter.service.outputs import Outputs
from streamfilter.service.routing import Router
from streamfilter.service.stats import Stats

Summary = dict[str, Any]


def summaries(file: ConfigFile, names: Sequence[str]) -> list[Summary]:
    """Describe these models, or raise ConfigError for anything that `run` would refuse."""
    specs = file.spec.models
    ready = {name: compiled(file, name) for name in specs if not _is_for_fit(specs[name])}
    with file.locating():
        if file.spec.broker:
            address_of(file.spec.broker, file.spec.mqtt)
        if len(ready) == len(specs):
            Router(file.spec, ready)
            Outputs(file.spec, ready, Stats())
    return [_ready(file, ready[name]) if name in ready else _for_fit(file, name) for name in names]


def _is_for_fit(spec: HmmSpec) -> bool:
    """A model with only some of its sensors' parameters is more likely a mistake."""
    given = (
        getattr(sensor, parameter)
        for sensor in spec.sensors.values()
        for parameter in sensor.parameters
        if parameter != "values"
    )
    lacking = [value is None for value in given]
    return spec.states is not None and bool(lacking) and all(lacking)


def _for_fit(file: ConfigFile, name: str) -> Summary:
    spec = file.spec.models[name]
    with file.locating("models", name):
        given = spec.transition is not None or spec.rates or spec.dwell or spec.graph
        states = spec.build_transition().states if given else named_states(spec)
    note = (
        "has only states and sensor types, so it is for `fit`: "
        f"streamfilter fit {file.path} DATA --out fitted.yaml"
    )
    return {**_common(name, spec, states), "ready": False, "note": note, "warnings": []}


def _ready(file: ConfigFile, model: Hmm) -> Summary:
    return {
        **_common(model.name, model.spec, model.states),
        "ready": True,
        "time": model.transition.describe(),
        "predict": list(dict.fromkeys([*(model.spec.predict or ()), *model.horizon_names])),
        "lag": model.lag,
        "buffer": model.buffer,
        "groups": list(model.groups),
        "alerts": list(model.spec.alerts),
        "held": [name for name, sensor in model.spec.sensors.items() if sensor.hold],
        "stream_bytes": model.stream_bytes,
        "topics": [
            f"{file.spec.prefix}/in/{model.name}/{{stream}}",
            *(each.topic for each in model.spec.sources),
        ],
        "unsupported": _unsupported(model),
        "warnings": [file.located(each, "models", model.name) for each in warnings_about(model)],
    }


def _unsupported(model: Hmm) -> list[str]:
    if reason := undecodable(model):
        return [f"`decode`: {reason}.", "`stationary`: its steps have no fixed matrix."]
    if reason := gaps_undecodable(model):
        return [f"`decode` across a step that has no reading: {reason}."]
    return []


def _common(name: str, spec: HmmSpec, states: Sequence[str]) -> Summary:
    return {
        "model": name,
        "state_count": len(states),
        "states": list(states) if len(states) <= LISTED_IN_FULL else None,
        "sensors": {key: sensor.type for key, sensor in spec.sensors.items()},
    }


def in_words(summary: Summary) -> str:
    sensors = (f"{name} ({kind})" for name, kind in summary["sensors"].items())
    lines = {
        "states": _listed(summary["states"] or [f"{summary['state_count']:,}"]),
        "sensors": _listed(sensors) or "none: a plain Markov chain",
    }
    if summary["ready"]:
        lines |= {
            "time": summary["time"],
            "holds": _listed(summary["held"]),
            "predicts": _listed(summary["predict"]),
            "smooths": f"{summary['lag']} back, in a buffer of {summary['buffer']}",
            "groups": _listed(summary["groups"]),
            "alerts": _listed(summary["alerts"]),
            "memory": f"{decimal(summary['stream_bytes'])} for each stream",
            "reads": _listed(summary["topics"]),
            "cannot": " ".join(summary["unsupported"]),
        }
    else:
        lines["note"] = summary["note"]
    rows = (f"  {label:<9}{printable(text)}" for label, text in lines.items() if text)
    return "\n".join([summary["model"], *rows])


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names)
