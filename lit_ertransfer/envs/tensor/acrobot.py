"""Swinging up a two-link pendulum that has a motor at its elbow (Sutton, 1996)."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

from torch import Tensor

from lit_ertransfer.envs.tensor.env import Physics, State, TensorEnv
from lit_ertransfer.runs.spaces import Spaces

FASTEST_SPINS = (4 * math.pi, 9 * math.pi)


class Acrobot(TensorEnv):
    """Link 1 hangs from the shoulder and link 2 from the elbow."""

    spaces = Spaces(observation_shape=(6,), actions=3)
    state_size = 4
    default_physics: ClassVar = {
        "link_length_1": 1.0,
        "link_length_2": 1.0,
        "link_mass_1": 1.0,
        "link_mass_2": 1.0,
        "gravity": 9.8,
        "torque": 1.0,
        "dt": 0.2,
        "goal_height": 1.0,
    }
    signed_physics = frozenset({"goal_height"})

    @staticmethod
    def derived_physics(physics: Mapping[str, float]) -> dict[str, float]:
        inner, outer = physics["link_length_1"], physics["link_length_2"]
        return {
            "link_com_pos_1": inner / 2,
            "link_com_pos_2": outer / 2,
            "link_moi_1": inner * inner,
            "link_moi_2": outer * outer,
            "goal_length_1": inner,  # link 1 as the goal test sees it
        }

    @classmethod
    def observation_bounds(
        cls, physics: Mapping[str, float]
    ) -> tuple[Sequence[float], Sequence[float]]:
        highest = (1, 1, 1, 1, *FASTEST_SPINS)
        return [-bound for bound in highest], highest

    @staticmethod
    def steps_per_second(physics: Mapping[str, float]) -> float:
        return 3 / physics["dt"]  # three times real time, as in Gymnasium

    @staticmethod
    def initial_state(noise: Tensor) -> Tensor:
        return 0.2 * noise - 0.1

    @staticmethod
    def observe(state: State) -> State:
        shoulder, elbow, *spins = state
        return shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin(), *spins

    @staticmethod
    def dynamics(state: State, action: Tensor, physics: Physics) -> tuple[State, Tensor, Tensor]:
        after = _runge_kutta(state, physics.torque * (action - 1), physics)
        shoulder, elbow = ((angle + math.pi) % math.tau - math.pi for angle in after[:2])
        spins = (spin.clamp(-top, top) for spin, top in zip(after[2:], FASTEST_SPINS, strict=True))
        depth = physics.goal_length_1 * shoulder.cos()
        depth = depth + physics.link_length_2 * (shoulder + elbow).cos()
        reached = -depth > physics.goal_height
        return (shoulder, elbow, *spins), reached.to(shoulder.dtype) - 1, reached


def _runge_kutta(state: State, torque: Tensor, physics: Physics) -> State:
    """One fourth-order step of the equations of motion in Sutton and Barto's book."""
    outer_moment = physics.link_mass_2 * physics.link_com_pos_2
    coupling = outer_moment * physics.link_length_1
    outer_inertia = outer_moment * physics.link_com_pos_2 + physics.link_moi_2
    inner_moment = physics.link_mass_1 * physics.link_com_pos_1
    carried_moment = physics.link_mass_2 * physics.link_length_1
    total_inertia = outer_inertia + physics.link_moi_1 + inner_moment * physics.link_com_pos_1
    total_inertia = total_inertia + carried_moment * physics.link_length_1
    inner_weight = (inner_moment + carried_moment) * physics.gravity
    outer_weight = outer_moment * physics.gravity

    def rates(shoulder: Tensor, elbow: Tensor, shoulder_spin: Tensor, elbow_spin: Tensor) -> State:
        along, across = coupling * elbow.cos(), coupling * elbow.sin()
        inertia, shared_inertia = total_inertia + 2 * along, outer_inertia + along
        outer_pull = outer_weight * (shoulder + elbow).sin()
        swirl = across * elbow_spin * (elbow_spin + 2 * shoulder_spin)
        pull = inner_weight * shoulder.sin() + outer_pull - swirl
        share = shared_inertia / inertia
        drive = torque + share * pull - across * shoulder_spin.square() - outer_pull
        elbow_rate = drive / (outer_inertia - share * shared_inertia)
        shoulder_rate = -(shared_inertia * elbow_rate + pull) / inertia
        return shoulder_spin, elbow_spin, shoulder_rate, elbow_rate

    def ahead(slopes: State, seconds: Tensor) -> State:
        return tuple(x.addcmul(seconds, slope) for x, slope in zip(state, slopes, strict=True))

    stages = [rates(*state)]
    for seconds in (physics.dt / 2, physics.dt / 2, physics.dt):
        stages.append(rates(*ahead(stages[-1], seconds)))
    slopes = tuple(a + 2 * (b + c) + d for a, b, c, d in zip(*stages, strict=True))
    return ahead(slopes, physics.dt / 6)
