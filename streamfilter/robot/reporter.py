"""The parts of a result that a grid gives: `pose` and `lost`, and odometry's predictions."""

from collections.abc import Iterator
from typing import Any

from streamfilter.common.arrays import Array
from streamfilter.kernels import logprob
from streamfilter.kernels.ring import Ring
from streamfilter.model.clocks import Cursor
from streamfilter.model.hmm import Hmm
from streamfilter.model.reporter import Estimate, Fields, Reporter
from streamfilter.robot.kernels import diffusion, modes
from streamfilter.robot.lattice import START
from streamfilter.robot.odometry import Odometer, motion_of
from streamfilter.robot.pose import Fix, Locator

SURE_SHARE = 0.5  # of the belief, which the strongest mode must hold
MISFIT = 3.0  # evidence is a misfit if a random pose explains it this many times better
GAIN = 20.0  # evidence has moved the belief if it makes its new home this many times likelier
NO_EVIDENCE = 1e-6  # a step without any changes the log-likelihood by rounding alone


class _Pose(dict[str, Any]):
    """A result's pose, which remembers the fix that it was dead-reckoned from."""

    fix: Fix


def entry_pose(locator: Locator, probabilities: Array, move: Any) -> dict[str, Any]:
    """Return the pose of an entry, from its distribution and the move that led to it."""
    frame = [*map(float, move[diffusion.AFTER :])] if len(move) == diffusion.MOVE_WIDTH else START
    return locator.pose(locator.fix(probabilities, frame), frame)


class PoseReporter(Reporter):
    def __init__(self, model: Hmm, locator: Locator, teleport: float) -> None:
        self._model, self._locator, self._teleport = model, locator, teleport

    def report(self, estimate: Estimate, fields: Fields) -> None:
        model, locator, ring = self._model, self._locator, estimate.ring
        fix = locator.fix(estimate.filtered, motion_of(estimate.cursor).step_frame)
        fields["pose"] = self._reckoned(fix, estimate.cursor)
        fields["lost"] = fix.probability < SURE_SHARE or self._surprised(ring)
        if estimate.smoothed is not None:
            fields["smoothed"]["pose"] = (
                entry_pose(locator, estimate.smoothed, ring.entry(model.lag).moves)
                if model.lag
                else locator.pose(fix, fix.frame)
            )
        if isinstance(model.clock, Odometer):
            for name in model.spec.predict or ():
                move = model.clock.ahead(estimate.cursor, model.clock.horizon(name)[0])
                ahead = logprob.decode(model.push(ring.entry().beliefs, move))
                fields["predicted"][name] = model.named(ahead)
                fields["pose"].setdefault("predicted", {})[name] = entry_pose(locator, ahead, move)

    def coast(self, cursor: Cursor, fields: Fields) -> None:
        last = fields["pose"]
        fields["pose"] = self._reckoned(last.fix, cursor)
        if "predicted" in last:
            fields["pose"]["predicted"] = last["predicted"]

    def _reckoned(self, fix: Fix, cursor: Cursor) -> _Pose:
        pose = _Pose(self._locator.pose(fix, motion_of(cursor).frame))
        pose.fix = fix
        return pose

    def _surprised(self, ring: Ring) -> bool:
        """Say whether the latest evidence made the belief jump, or bears out a misfit before it.

        One misfit alone may be a wrong reading.
        """
        upsets = self._upsets(ring)
        misfit, gain = next(upsets, (0.0, 0.0))
        # This product is the probability, given the evidence, that the step was a jump.
        if self._teleport * misfit > 0.5 and misfit > MISFIT:
            return True
        return (misfit > MISFIT or gain > GAIN) and next(upsets, (0.0, 0.0))[0] > MISFIT

    def _upsets(self, ring: Ring) -> Iterator[tuple[float, float]]:
        """Yield the misfit and gain of each buffered entry that has evidence, newest first."""
        for back in range(min(ring.newest, self._model.buffer)):
            entry, before = ring.entry(back), ring.entry(back + 1)
            if abs(entry.log_likelihoods - before.log_likelihoods) > NO_EVIDENCE:
                yield modes.upset(entry.beliefs, entry.evidence)
