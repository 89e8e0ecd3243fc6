"""Whether anything but chance would decide which fitted state an alert watches."""

import numpy as np

from streamfilter.common.arrays import Mask
from streamfilter.common.errors import SpecError
from streamfilter.learning.em import Problem

APART = 0.5  # given parameters tell states apart if they differ by this much of the data's spread


def check_alerts_are_anchored(problem: Problem) -> None:
    """Raise SpecError if a fit could swap the meanings of a watched state and another."""
    model, lacking = problem.model, [name for name in problem.learned if not problem.locates(name)]
    kept = any(problem.locates(name) for name in model.spec.sensors if name not in problem.learned)
    if kept or not (lacking and model.spec.alerts):
        return
    alike = _alike(problem)
    for name, alert in model.spec.alerts.items():
        for key in ("when", "after"):
            if isinstance(watched := getattr(alert, key), str):
                members = model.members(name, key) > 0
                if alike[members][:, ~members].any():
                    raise SpecError(
                        f"watches {watched!r}, but nothing says which state that is, and `fit` "
                        f"could swap their meanings. Give {lacking[0]!r} a rough "
                        f"`{problem.origin.sensor(lacking[0]).location}` for each state"
                        f"{' and leave out --fresh' * problem.options.fresh}, "
                        "or label some rows and use --label.",
                        "alerts", name, key,
                    )  # fmt: skip


def _alike(problem: Problem) -> Mask:
    """Return the pairs of states that no label, no move ruled out and no parameter tells apart."""
    origin, count = problem.origin, len(problem.origin.initial)
    marks = [np.zeros(count), *(problem.labels.members if problem.labels else ())]
    if origin.moves:
        links = (origin.moves.table > 0).reshape(-1, count, count)
        marks += [links.sum(axis=(0, 1)), links.sum(axis=(0, 2))]
    kinds = np.unique(np.array(marks, np.float64).T, axis=0, return_inverse=True)[1].ravel()
    distances = np.zeros((count, count))
    for name in filter(problem.locates, problem.learned):
        sensor = origin.sensor(name)
        spreads = np.nanstd(sensor.features(problem.learned[name].values), axis=0)
        places = sensor.profile(problem.space)[:, : len(spreads)] / np.where(
            spreads > 0, spreads, 1
        )
        distances += ((places[:, None] - places) ** 2).sum(axis=2)
    return np.asarray((kinds[:, None] == kinds) & (distances < APART**2))
