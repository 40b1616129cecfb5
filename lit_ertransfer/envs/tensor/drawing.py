"""Pictures of the built-in tasks, to scale, so that changed physics shows."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw

from lit_ertransfer.envs.tensor import cartpole, catch, mountain_car
from lit_ertransfer.envs.tensor.acrobot import Acrobot
from lit_ertransfer.envs.tensor.env import Physics, TensorEnv

Point = tuple[float, float]

_PAPER, _INK, _FAINT, _BODY, _ACCENT = "white", "#222222", "#d9d9d9", "#0072b2", "#e69f00"
# Pillow does not smooth edges, so we draw larger and shrink.
_OVERSAMPLING = 2


class _Canvas:
    """Takes points in the task's own units, with y upward, and thicknesses in pixels."""

    def __init__(self, size: tuple[int, int], centre: Point, pixels_per_unit: float) -> None:
        self._image = Image.new("RGB", (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING), _PAPER)
        self._pen = ImageDraw.Draw(self._image)
        self._centre, self._scale = centre, pixels_per_unit * _OVERSAMPLING

    def _pixel(self, point: Point) -> Point:
        return (
            self._image.width / 2 + self._scale * (point[0] - self._centre[0]),
            self._image.height / 2 - self._scale * (point[1] - self._centre[1]),
        )

    def line(self, points: Sequence[Point], thickness: int, colour: str) -> None:
        self._pen.line([self._pixel(point) for point in points], colour, thickness * _OVERSAMPLING)

    def dot(self, centre: Point, thickness: int, colour: str) -> None:
        self._pen.circle(self._pixel(centre), thickness * _OVERSAMPLING / 2, colour)

    def rod(self, start: Point, end: Point, thickness: int, colour: str) -> None:
        self.line([start, end], thickness, colour)
        for point in (start, end):
            self.dot(point, thickness, colour)

    def picture(self) -> np.ndarray:
        return np.array(self._image.reduce(_OVERSAMPLING))


def _towards(start: Point, angle: float, length: float) -> Point:
    """The point `length` away, at `angle` clockwise from straight up."""
    return start[0] + length * math.sin(angle), start[1] + length * math.cos(angle)


def _cartpole(state: Sequence[float], physics: Physics) -> _Canvas:
    position, _, angle, _ = state
    pole = 2 * physics.length
    scale = min(100, 220 / pole)
    canvas = _Canvas((560, 320), (0, 90 / scale), scale)
    canvas.rod((-cartpole.TRACK_END, 0), (cartpole.TRACK_END, 0), 4, _FAINT)
    canvas.line([(position - 25 / scale, 0), (position + 25 / scale, 0)], 28, _INK)
    canvas.rod((position, 0), _towards((position, 0), angle, pole), 10, _ACCENT)
    return canvas


def _acrobot(state: Sequence[float], physics: Physics) -> _Canvas:
    shoulder, elbow, *_ = state
    reach = 1.1 * max(2, physics.link_length_1 + physics.link_length_2, abs(physics.goal_height))
    canvas = _Canvas((400, 400), (0, 0), 200 / reach)
    canvas.line([(-reach, physics.goal_height), (reach, physics.goal_height)], 3, _FAINT)
    joint = _towards((0, 0), math.pi - shoulder, physics.link_length_1)
    tip = _towards(joint, math.pi - shoulder - elbow, physics.link_length_2)
    canvas.rod((0, 0), joint, 16, _BODY)
    canvas.rod(joint, tip, 16, _ACCENT)
    for pivot in ((0, 0), joint):
        canvas.dot(pivot, 8, _INK)
    return canvas


def _mountain_car(state: Sequence[float], physics: Physics) -> _Canvas:
    """Weaker gravity acts exactly as lower hills would, and is drawn so."""
    left, right = mountain_car.LEFT_WALL, mountain_car.RIGHT_END
    frequency = mountain_car.HILL_FREQUENCY
    height = 0.4 * physics.gravity / mountain_car.MountainCar.default_physics["gravity"]
    scale = min(280, 140 / height)

    def road(position: float) -> Point:
        return position, height * math.sin(frequency * position)

    canvas = _Canvas((560, 400), ((left + right) / 2, 10 / scale), scale)
    canvas.line([road(position) for position in np.linspace(left, right, 100)], 3, _INK)
    goal = road(physics.goal_position)
    top = _towards(goal, 0, 40 / scale)
    canvas.line([goal, top], 2, _INK)
    canvas.line([top, _towards(top, math.pi / 2, 20 / scale)], 12, _ACCENT)

    tilt = -math.atan(height * frequency * math.cos(frequency * state[0]))
    middle = _towards(road(state[0]), tilt, 18 / scale)
    ends = [_towards(middle, tilt + math.pi / 2, pixels / scale) for pixels in (-13, 13)]
    canvas.rod(ends[0], ends[1], 16, _BODY)
    for end in ends:
        canvas.dot(_towards(end, tilt, -10 / scale), 13, _INK)
    return canvas


def _catch(state: Sequence[float], physics: Physics) -> _Canvas:
    """The ball's whole path is dotted in, which the agent does not see."""
    row, origin, paddle = state
    cell, cells = 32, torch.arange(catch.SIDE, dtype=torch.float64)
    canvas = _Canvas((catch.SIDE * cell,) * 2, (catch.LAST / 2, -catch.LAST / 2), cell)
    path = catch.ball_column(cells, cells.new_tensor(origin), physics).tolist()
    for depth, column in enumerate(path):
        canvas.dot((column, -depth), 8, _FAINT)
    for column in cells[catch.covers(cells.new_tensor(paddle), cells, physics)].tolist():
        canvas.line([(column - 0.5, -catch.LAST), (column + 0.5, -catch.LAST)], cell, _BODY)
    depth = min(int(row), catch.LAST)
    canvas.dot((path[depth], -depth), cell - 4, _ACCENT)
    return canvas


_SCENES: dict[type[TensorEnv], Callable[[Sequence[float], Physics], _Canvas]] = {
    cartpole.CartPole: _cartpole,
    Acrobot: _acrobot,
    mountain_car.MountainCar: _mountain_car,
    catch.Catch: _catch,
}


def draw(env: TensorEnv) -> np.ndarray:
    """An env of one run as `[height, width, 3]` bytes."""
    physics = Physics(**{name: value.item() for name, value in vars(env.named_physics()).items()})
    return _SCENES[type(env)]([variable.item() for variable in env.state], physics).picture()
