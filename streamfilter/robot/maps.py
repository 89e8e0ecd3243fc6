"""A floor plan as pixels, each free or not, and reading one from a ROS map_server map."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter

from streamfilter.common.arrays import Array, Mask
from streamfilter.common.document import Malformed, read_document
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import Probability, validated
from streamfilter.robot.kernels.likelihoods import cast_rays
from streamfilter.robot.spec import Length, Metres

Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True)
class Raster:
    """`free` is indexed [row, column], and its first pixel is the lower left one of `box`."""

    free: Mask
    resolution: float
    box: Rectangle

    @classmethod
    def open_floor(cls, box: Rectangle) -> "Raster":
        return cls(np.ones((1, 1), bool), max(box[2] - box[0], box[3] - box[1]), box)

    @property
    def span(self) -> float:
        return self.resolution * int(max(self.free.shape))

    @property
    def is_open(self) -> bool:
        return self.free.size == 1

    def free_at(self, x: Array, y: Array) -> Mask:
        left, bottom, right, top = self.box
        rows, columns = self.free.shape
        row = np.clip((y - bottom) / self.resolution, 0, rows - 1).astype(np.intp)
        column = np.clip((x - left) / self.resolution, 0, columns - 1).astype(np.intp)
        inside = (left <= x) & (x <= right) & (bottom <= y) & (y <= top)
        return np.asarray(inside & self.free[row, column])

    def reach(self, x: float, y: float, to_x: float, to_y: float) -> tuple[float, float]:
        """Return how far a straight line from a free point gets before it meets a wall."""
        left, bottom, right, top = self.box
        to_x, to_y = min(max(to_x, left), right), min(max(to_y, bottom), top)
        if self.is_open:
            return to_x, to_y
        rows, columns = self.free.shape
        strides = math.ceil(2 * math.hypot(to_x - x, to_y - y) / self.resolution) or 1
        dx, dy = (to_x - x) / strides, (to_y - y) / strides
        for _ in range(strides):
            row = min(int((y + dy - bottom) / self.resolution), rows - 1)
            column = min(int((x + dx - left) / self.resolution), columns - 1)
            if not self.free[row, column]:
                return x, y
            x, y = x + dx, y + dy
        return to_x, to_y

    def cast(self, points: Array, angles: Array, longest: float) -> Array:
        """Return how far (2, N) points are from a wall, as (angles, N): inf past `longest`."""
        starts = (points - np.array(self.box[:2])[:, None]) / self.resolution
        pixels = np.empty((len(angles), starts.shape[1]))
        cast_rays(self.free, starts, angles, longest / self.resolution, pixels)
        return np.where(pixels * self.resolution > longest, np.inf, pixels * self.resolution)


YAML_BYTES = 1 << 16
PIXELS = 25_000_000


class MapFile(BaseModel):
    """Other keys are ignored, as map_server ignores them."""

    model_config = ConfigDict(allow_inf_nan=False)

    image: str
    resolution: Length
    origin: tuple[Metres, Metres, float]
    negate: bool = False
    occupied_thresh: Probability = 0.65
    free_thresh: Probability = 0.196
    mode: Literal["trinary", "scale", "raw"] = "trinary"


def read_map(path: Path) -> Raster:
    """Return the map's free space. What is occupied or unknown is not free."""
    try:
        spec = _description(path)
        free = _free_pixels(path.parent / PureWindowsPath(spec.image).as_posix(), spec)
    except SpecError as error:
        raise SpecError(f"{path}: {error}") from None
    return _placed(free[::-1], spec)


def _description(path: Path) -> MapFile:
    if path.is_file() and path.stat().st_size > YAML_BYTES:
        raise SpecError("is too long for a map's YAML file. Name that, not the image.")
    try:
        data = read_document(path.read_bytes(), path).data
    except OSError as error:
        raise SpecError(f"cannot be read: {error.strerror}. Check the path.") from None
    except Malformed as error:
        cure = " Name the map's YAML file, not its image." * (path.suffix not in (".yaml", ".yml"))
        raise SpecError(f"line {error.line} {error.problem}{cure}") from None
    spec: MapFile = validated(TypeAdapter(MapFile), data)
    if spec.free_thresh > spec.occupied_thresh:
        raise SpecError("is above `occupied_thresh`. Swap the two.", "free_thresh")
    return spec


def _free_pixels(path: Path, spec: MapFile) -> Mask:
    from PIL import Image  # slow to import, and only a map needs it

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > PIXELS:
                raise Image.DecompressionBombError
            shade, opaque = _shades(image)
    except Image.DecompressionBombError:
        raise SpecError(f"{path} has over {PIXELS:,} pixels. Crop it.", "image") from None
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SpecError(f"{path} cannot be read: {reason}. Check the file.", "image") from None
    occupancy = shade if spec.negate else 1 - shade
    if spec.mode == "raw":
        occupancy = shade * 255 / 100
    free: Mask = (occupancy < spec.free_thresh) & opaque
    if not free.any():
        raise SpecError("has no free pixel. Check `negate` and `free_thresh`.", "image")
    return free


def _shades(image: Any) -> tuple[Array, Mask | bool]:
    """Return each pixel's brightness from 0 to 1, and whether it is opaque."""
    if image.mode.startswith("I"):
        return np.asarray(image) / 65535, True
    pixels = np.asarray(image.convert("RGBA"))
    return pixels[..., :3].sum(axis=2, dtype=np.uint16) / 765, pixels[..., 3] == 255


def _placed(free: Mask, spec: MapFile) -> Raster:
    """Lay the pixels on the world's axes, turned about the origin by its yaw."""
    x, y, yaw = spec.origin
    height, width = np.multiply(free.shape, spec.resolution).tolist()
    if not yaw:
        return Raster(free, spec.resolution, (x, y, x + width, y + height))
    turn = complex(math.cos(yaw), math.sin(yaw))
    corners = np.array([0, width, 1j * height, width + 1j * height]) * turn
    left, bottom = float(corners.real.min()), float(corners.imag.min())
    right, top = float(corners.real.max()), float(corners.imag.max())
    xs = np.arange(left + spec.resolution / 2, right, spec.resolution)
    ys = np.arange(bottom + spec.resolution / 2, top, spec.resolution)
    if len(xs) * len(ys) > 2 * PIXELS:
        raise SpecError(f"covers over {2 * PIXELS:,} pixels once turned. Crop it.")
    upright = Raster(free, spec.resolution, (0.0, 0.0, width, height))
    lines = ((xs + 1j * row) / turn for row in ys)
    turned = np.array([upright.free_at(line.real, line.imag) for line in lines])
    return Raster(turned, spec.resolution, (x + left, y + bottom, x + right, y + top))
