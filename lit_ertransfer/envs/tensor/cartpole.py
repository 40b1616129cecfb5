"""Balancing a pole on a cart (Barto, Sutton and Anderson, 1983)."""

import math
from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from lit_ertransfer.envs.tensor.env import Physics, State, TensorEnv
from lit_ertransfer.runs.spaces import Spaces

TRACK_END = 2.4
FALLEN_ANGLE = math.radians(12)


class CartPole(TensorEnv):
    """The settings have Gymnasium's names: `length` is half the pole, `tau` the time step."""

    spaces = Spaces(observation_shape=(4,), actions=2)
    state_size = 4
    default_physics: ClassVar = {
        "gravity": 9.8,
        "masscart": 1.0,
        "masspole": 0.1,
        "length": 0.5,
        "force_mag": 10.0,
        "tau": 0.02,
    }

    @staticmethod
    def derived_physics(physics: Mapping[str, float]) -> dict[str, float]:
        return {"polemass_length": physics["masspole"] * physics["length"]}

    @staticmethod
    def steps_per_second(physics: Mapping[str, float]) -> float:
        return 1 / physics["tau"]

    @staticmethod
    def initial_state(noise: Tensor) -> Tensor:
        return 0.1 * noise - 0.05

    @staticmethod
    def dynamics(state: State, action: Tensor, physics: Physics) -> tuple[State, Tensor, Tensor]:
        position, speed, angle, spin = state
        sin, cos = angle.sin(), angle.cos()
        mass = physics.masscart + physics.masspole
        force = physics.force_mag * (2 * action - 1)

        push = (force + physics.polemass_length * spin.square() * sin) / mass
        effective_length = physics.length * (4 / 3 - physics.masspole * cos.square() / mass)
        spin_rate = (physics.gravity * sin - cos * push) / effective_length
        speed_rate = push - physics.polemass_length * spin_rate * cos / mass

        rates = (speed, speed_rate, spin, spin_rate)
        after = tuple(value + physics.tau * rate for value, rate in zip(state, rates, strict=True))
        failed = (after[0].abs() > TRACK_END) | (after[2].abs() > FALLEN_ANGLE)
        return after, torch.ones_like(position), failed
