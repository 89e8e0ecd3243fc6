"""All that is shown of one stream."""

from typing import Any

from streamfilter.robot.lattice import lattice_of
from streamfilter.web.views.copy import StreamCopy
from streamfilter.web.views.grid import place_view
from streamfilter.web.views.history import Point
from streamfilter.web.views.timeline import timeline


def stream_view(copy: StreamCopy, points: list[Point], heard: float | None) -> dict[str, Any]:
    view = {"result": copy.result(), "heard": heard}
    if lattice := lattice_of(copy.model.transition):
        return view | {"grid": place_view(copy, lattice, points)}
    return view | {"timeline": timeline(copy, points)}
