"""What can go wrong for a user: a config, a reading, or a whole job."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

Place = tuple[str | int, ...]


class ConfigError(ValueError):
    """A configuration mistake that the operator can fix."""


class SpecError(ConfigError):
    """A configuration mistake whose place is known, but not yet its file."""

    def __init__(self, problem: str, *place: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.place: Place = place

    def __str__(self) -> str:
        return f"{dotted(self.place)}: {self.problem}" if self.place else self.problem


class Failure(Exception):
    """A job that cannot go on, for a reason that the user can mend, such as an unreadable file."""


class Rejected(ValueError):
    """A reading or command that was refused, and changed nothing."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Say that any SpecError raised inside lies under this place in the config."""
    try:
        yield
    except SpecError as error:
        error.place = place + error.place
        raise


def dotted(place: Place) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).lstrip(".")


_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist, _SHORT.maxlevel = 60, 12, 2


def show(value: object) -> str:
    """Quote a user's value briefly, whatever its size."""
    return _SHORT.repr(value)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the cure for an unknown name: the nearest known one, or the list of them."""
    names = list(known)
    by_lower = {option.lower(): option for option in names[:1000]}
    nearest = difflib.get_close_matches(name[:100].lower(), by_lower, n=1)
    return f"Did you mean {by_lower[nearest[0]]!r}?" if nearest else f"Use one of {show(names)}."
