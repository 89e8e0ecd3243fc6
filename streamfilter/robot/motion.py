"""Transitions on a grid: a random walk, or motion by odometry."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # loads scipy.sparse only once it is used
from pydantic import BaseModel, ConfigDict, TypeAdapter

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Rejected, SpecError, at, show
from streamfilter.common.schema import validated
from streamfilter.common.values import is_missing, number
from streamfilter.kernels import online
from streamfilter.model.clocks import Clock
from streamfilter.model.hmm import Hmm
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Reporter, Sample, Transition
from streamfilter.model.transitions.dense import discrete_clock
from streamfilter.model.transitions.sparse import Sparse, SparseStep
from streamfilter.robot import simulator
from streamfilter.robot.kernels import diffusion
from streamfilter.robot.lattice import Lattice, default_buffer, default_lag, lay_out
from streamfilter.robot.odometry import Odometer
from streamfilter.robot.pose import Locator, PoseReporter, entry_pose
from streamfilter.robot.sensor import PoseSensor
from streamfilter.robot.spec import Deviation, GridSpec, Metres

FASTEST = 1000.0  # m/s and rad/s
WALK_EDGES = 25_000_000


def grid_transition(spec: HmmSpec, grid: GridSpec) -> Transition:
    """Return the transition of a model that has a `grid`. This is where robots plug in."""
    spec.refuse_with("grid", "states", "graph", "transition", "actions", "rates", "dwell", "order")
    with at("grid"):
        if grid.by_odometry and grid.headings < 4:
            raise SpecError("must be 4 or more for odometry. Try 36.", "headings")
        lattice = lay_out(grid, spec.lag, spec.buffer)
    if not grid.by_odometry:
        return RandomWalk(lattice, grid, discrete_clock(spec))
    spec.refuse_with("motion: odometry", "period")
    tests = [each.alike if isinstance(each, PoseSensor) else None for each in spec.sensors.values()]
    return OdometryGrid(lattice, grid, Odometer(lattice, grid, tests))


class _StatedPose(BaseModel):
    """Other keys are ignored, so that a result's pose can be sent back as it is."""

    model_config = ConfigDict(allow_inf_nan=False)

    x: Metres
    y: Metres
    heading: Metres | None = None
    spread: Deviation = 0.0
    heading_spread: Deviation = 0.0


_POSE = TypeAdapter(_StatedPose)


class Grid(Transition):
    """What both kinds of motion share."""

    lattice: Lattice

    def _lay_out(self, lattice: Lattice, spec: GridSpec) -> None:
        self.states = self.lattice = lattice
        self.spec = spec
        self.locator = Locator(lattice, spec.mode_radius)
        self.default_lag, self.default_buffer = default_lag(self.size), default_buffer(self.size)

    @property
    def identity(self) -> Any:
        return [self.lattice.identity, self.spec.by_odometry]

    def groups(self) -> dict[str, Indices]:
        groups = {}
        for name, zone in self.spec.zones.items():
            corners = np.array(zone, np.float64)
            if corners.ndim == 1:
                corners = corners[[[0, 1], [2, 1], [2, 3], [0, 3]]]
            groups[name] = self.lattice.states_in(self.lattice.floor.within(corners))
            if not len(groups[name]):
                raise SpecError("holds no free cell. Check its corners.", "grid", "zones", name)
        return groups

    def stated_belief(self, command: Mapping[str, Any]) -> Array:
        if "pose" not in command:
            raise Rejected("bad_command", 'set needs "pose", "state" or "probs"')
        try:
            pose = validated(_POSE, command["pose"], "pose")
        except SpecError as error:
            raise Rejected("bad_command", str(error)) from None
        floor, turn = self.lattice.floor, self.lattice.turn
        x, y = floor.centres
        cells = _about(x - pose.x, pose.spread, floor.cell)
        cells *= _about(y - pose.y, pose.spread, floor.cell)
        if not cells.any() or np.hypot(x - pose.x, y - pose.y).min() > 1.5 * floor.cell:
            raise Rejected("bad_command", f"pose ({pose.x:g}, {pose.y:g}) is not on free floor")
        layers = np.ones(self.lattice.headings)
        if pose.heading is not None and len(layers) > 1:
            off = (np.arange(len(layers)) * turn - pose.heading + math.pi) % math.tau - math.pi
            layers = _about(off, pose.heading_spread, turn)
        return np.outer(layers / layers.sum(), cells / cells.sum()).ravel()

    def reporters(self, model: Hmm) -> list[Reporter]:
        return [PoseReporter(model, self.locator, self.spec.teleport)]

    def entry_fields(self, probabilities: Array, move: Array) -> dict[str, Any]:
        return {"pose": entry_pose(self.locator, probabilities, move)}

    def truth(self, state: int) -> dict[str, Any]:
        return dict(zip(simulator.TRUE_POSE, self.lattice.pose(state)))

    def _extent(self) -> str:
        floor, headings = self.lattice.floor, self.lattice.headings
        facing = f" x {headings} headings" if headings > 1 else ""
        return f"a grid of {len(floor):,} cells of {floor.cell:g} m{facing} = {self.size:,} states"


def _about(offsets: Array, spread: float, spacing: float) -> Array:
    """Weigh points around a value. A sharp one is shared by the two nearest, to keep its mean."""
    if spread > spacing / 2:
        return np.exp(-0.5 * (offsets / spread) ** 2)
    return np.maximum(1 - np.abs(offsets) / spacing - 1e-12, 0.0)


class RandomWalk(Grid, Sparse):
    def __init__(self, lattice: Lattice, spec: GridSpec, clock: Clock) -> None:
        self._lay_out(lattice, spec)
        floor, headings = lattice.floor, lattice.headings
        spread = 0.5 if spec.noise.position is None else spec.noise.position / floor.cell
        turning = spec.noise.heading / lattice.turn if headings > 1 else 0.0
        hops, turns = (
            math.ceil(each**2 / diffusion.VARIANCE_PER_PASS) for each in (spread, turning)
        )
        edges = (
            self.size * min(2 * hops * (hops + 1) + 1, len(floor)) * min(2 * turns + 1, headings)
        )
        if edges > WALK_EDGES:
            raise SpecError(
                f"spreads each step over {edges:,} edges ({edges * 36 / 1e6:,.0f} MB), and the "
                f"limit is {WALK_EDGES:,}. Use less `noise` or a larger `cell`.",
                "grid",
            )
        ring = (np.arange(headings) + np.array([[1], [-1]])) % headings
        links = scipy.sparse.kron(
            _diffusion(ring, turning**2, turns),
            _diffusion(floor.neighbours, spread**2, hops),
            format="csr",
        )
        step = SparseStep(links * (1 - spec.teleport), np.full(self.size, spec.teleport))
        super().__init__(lattice, [step], clock)

    def describe(self) -> str:
        return f"{self._extent()}, a random walk, {super().describe()}"

    def horizons(self, written: Sequence[str] | None) -> tuple[list[str], Array]:
        # A grid too large to smooth by default is too large to predict by default.
        return super().horizons([] if written is None and not self.default_lag else written)


def _diffusion(neighbours: Any, variance: float, passes: int) -> Any:
    """Return the sparse matrix that adds this variance along each axis."""
    ways, size = neighbours.shape
    share = variance / (2 * passes) if passes else 0.0
    ends = np.tile(np.arange(size), ways), neighbours.ravel().astype(np.int64)
    once = scipy.sparse.csr_array((np.full(ways * size, share), ends), shape=(size, size))
    return scipy.sparse.linalg.matrix_power(
        once + (1 - ways * share) * scipy.sparse.eye_array(size), passes
    )


class OdometryGrid(Grid):
    move_width = diffusion.MOVE_WIDTH
    controls = ("v", "w")
    natural_interval = simulator.INTERVAL
    clock: Odometer

    def __init__(self, lattice: Lattice, spec: GridSpec, clock: Odometer) -> None:
        self._lay_out(lattice, spec)
        self.clock = clock
        span = max(lattice.floor.free.shape)
        self._chain = diffusion.grid_chain(lattice.floor.neighbours, lattice.headings, span)

    def chain(self, longest: float) -> diffusion.GridChain:
        return self._chain

    def describe(self) -> str:
        return f"{self._extent()}, moved by odometry in up to {self.spec.max_rate:g} steps a second"

    def read_control(self, fields: Mapping[str, Any]) -> Any:
        return _speed(fields, "v"), _speed(fields, "w")

    def horizons(self, written: Sequence[str] | None) -> tuple[list[str], Array]:
        """These moves depend on each stream's speeds, so pose.py makes the predictions."""
        for index, name in enumerate(written or ()):
            with at("predict", index):
                self.clock.horizon(name)
        return [], np.zeros((0, online.HORIZON_HEAD + self.move_width))

    def simulate(
        self, model: Hmm, rng: np.random.Generator, start: float, interval: float
    ) -> Iterator[Sample]:
        for reading in simulator.wander(model, rng, start, interval):
            pose = {key: reading.pop(key) for key in simulator.TRUE_POSE}
            yield Sample(reading.pop("ts"), reading.pop("true_state"), reading, pose)


def _speed(fields: Mapping[str, Any], key: str) -> float | None:
    """Return a speed, or None if it is left out. One that is NaN would poison the pose."""
    raw = fields.get(key)
    if raw is None or (isinstance(raw, str) and not raw.strip()):
        return None
    try:
        speed = number(raw)
    except Rejected:
        speed = None
    if speed is None or is_missing(speed) or abs(speed) > FASTEST:
        detail = f"{key}: {show(raw)} is not a number from {-FASTEST:g} to {FASTEST:g}"
        raise Rejected("bad_odometry", detail)
    return speed
