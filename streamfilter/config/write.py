"""Writing a fitted model into the user's own config, whose comments and layout stay."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamfilter.common.errors import ConfigError, Failure, Place
from streamfilter.config.editing import Editor, block
from streamfilter.config.load import ConfigFile, read_config
from streamfilter.model.hmm import Hmm
from streamfilter.model.spec import HmmSpec

_EXACT = 17
# A new key of a model goes after the last of these that comes before it. Others go at the end.
_ORDER = ("states", "groups", "labels", "order", "period", "start", "dwell", "transition", "rates")

Changes = Mapping[Place, Any]  # under the model; None removes a key


def changes_between(before: HmmSpec, after: HmmSpec) -> dict[Place, Any]:
    def differences(old: Any, new: Any, *place: str) -> Iterator[tuple[Place, Any]]:
        for key in type(new).model_fields:
            if key != "sensors" and getattr(old, key) != getattr(new, key):
                yield (*place, key), getattr(new, key)

    changes = dict(differences(before, after))
    for name, sensor in after.sensors.items():
        changes.update(differences(before.sensors[name], sensor, "sensors", name))
    return changes


def write_changes(file: ConfigFile, name: str, changes: Changes, out: Path, digits: int) -> None:
    """Write the config to `out`, with these changes to one model. The result is sure to load."""
    try:
        _publish(_changed(file, name, changes, out, digits), name, out, file.path)
    except ConfigError:
        # Rounding can spoil a covariance that is nearly singular.
        _publish(_changed(file, name, changes, out, _EXACT), name, out, file.path)


def save_model(name: str, spec: HmmSpec, path: Path) -> None:
    """Write a config that holds this one model, exactly."""
    keys = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True, warnings=False)
    _publish(block({"models": {name: keys}}).lstrip() + "\n", name, path, None)


def _changed(file: ConfigFile, name: str, changes: Changes, out: Path, digits: int) -> str:
    editor = Editor(file.document.text, _ORDER)
    placed = {("models", name, *place): value for place, value in changes.items()}
    if out.resolve().parent != file.path.resolve().parent:
        placed |= _moved_paths(editor.data, file.spec.model_dump(by_alias=True), out)
    data = editor.data
    for place, value in placed.items():
        data = _with(data, place, _rounded(value, digits))
    return editor.rewritten(data)


def _with(data: Any, place: Place, value: Any) -> Any:
    """Return a changed copy, since other parts of the config may share the original by an alias."""
    key, data = place[0], data.copy()
    if place[1:] or value is not None:
        data[key] = _with(data[key], place[1:], value) if place[1:] else value
    else:
        del data[key]
    return data


def _moved_paths(written: Any, loaded: Any, out: Path, *place: str | int) -> dict[Place, str]:
    """Return each relative path in a config as it must read from beside `out`."""
    if isinstance(loaded, Path):
        relative = isinstance(written, str) and not Path(written).expanduser().is_absolute()
        return (
            {place: os.path.relpath(loaded.resolve(), out.absolute().parent.resolve())}
            if relative
            else {}
        )
    children: Any = []
    if isinstance(written, dict) and isinstance(loaded, dict):
        children = [key for key in written if key in loaded]
    elif isinstance(written, list) and isinstance(loaded, list):
        children = range(min(len(written), len(loaded)))
    moved: dict[Place, str] = {}
    for key in children:
        moved |= _moved_paths(written[key], loaded[key], out, *place, key)
    return moved


def _rounded(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each, digits) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(each, digits) for each in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def _publish(text: str, name: str, out: Path, source: Path | None) -> None:
    """Replace `out` in one step, once the text is on disk and known to load."""
    try:
        if out.exists() and not out.is_file():  # such as /dev/stdout
            out.write_text(text, "utf-8")
            return
        draft = out.with_name(f".{out.name}.{os.getpid()}")
        try:
            with draft.open("w", encoding="utf-8") as stream:
                # A config may hold a password, so it stays as private as it was.
                if like := next((each for each in (out, source) if each and each.is_file()), None):
                    draft.chmod(like.stat().st_mode & 0o666 | 0o600)
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())
            Hmm(name, read_config(draft).spec.models[name])
            draft.replace(out.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Failure(f"{out}: cannot be written: {error.strerror}.") from None
