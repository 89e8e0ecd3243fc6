"""Picking a value out of a payload by a JMESPath expression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from streamfilter.common.errors import Rejected, show

Picker = Callable[[Any], Any]  # returns None where the payload has no such part
Steps = tuple[str | int, ...]


def picker(expression: str) -> Picker:
    # Interpreting an expression costs as much as all the filtering, and most are plain paths.
    steps = plain_steps(expression)
    if steps is None:
        return partial(_search, jmespath.compile(expression))
    return partial(follow, steps)


def plain_steps(expression: str) -> Steps | None:
    """Return the keys and indices of an expression that has nothing else."""
    return _steps(jmespath.compile(expression).parsed)


def follow(steps: Steps, data: Any) -> Any:
    try:
        for step in steps:
            if type(data) is str:
                return None
            data = data[step]
    except (KeyError, IndexError, TypeError):
        return None
    return data


def _steps(node: dict[str, Any]) -> Steps | None:
    if node["type"] in ("field", "index"):
        return (node["value"],)
    if node["type"] not in ("subexpression", "index_expression", "identity", "current"):
        return None
    steps: Steps = ()
    for child in node["children"]:
        if (more := _steps(child)) is None:
            return None
        steps += more
    return steps


def _search(expression: Any, data: Any) -> Any:
    try:
        return expression.search(data)
    except (JMESPathTypeError, TypeError):
        return None  # a message of another shape
    except (JMESPathError, ValueError, ArithmeticError) as error:
        raise Rejected("bad_source", f"{show(expression.expression)} failed: {error}") from None
