"""Gymnasium envs, one for each run, behind the interface of a batched env."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from lit_ertransfer.envs.base import Outcome, RunEnv
from lit_ertransfer.envs.gym.observations import reader_for
from lit_ertransfer.runs.random import integers
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.usercode import blamed

_SEEDS = 2**31


class Seat:
    """One Gymnasium env and its current episode, which a seed and the actions so far describe."""

    def __init__(self, env: gymnasium.Env, first_action: int, time_limit: int) -> None:
        self.env, self._first_action, self._time_limit = env, first_action, time_limit
        self._read = reader_for(env).read

    def begin(self, seed: int) -> None:
        self.observation = self._read(self.env.reset(seed=seed)[0])
        self.actions, self.terminated, self.truncated = array("i"), False, False

    def step(self, action: int) -> float:
        """Gymnasium leaves a step after the end undefined, so it is not taken."""
        if self.terminated or self.truncated:
            return 0.0
        observation, reward, terminated, truncated, _ = self.env.step(self._first_action + action)
        self.actions.append(action)
        self.observation, self.terminated = self._read(observation), bool(terminated)
        self.truncated = bool(truncated) or len(self.actions) >= self._time_limit
        return float(reward)


class GymnasiumEnv(RunEnv):
    """Every episode is reset with a seed from its run's stream. Build it with `make_env`.

    Args:
        name: For messages.
        makers: The distinct ways to make a seat.
        kinds: Which of them each run uses.
    """

    is_traceable = False
    episodes_at_once = 100

    kinds: Tensor
    seats: Tensor
    current: Tensor

    def __init__(
        self,
        name: str,
        spaces: Spaces,
        makers: Sequence[Callable[[], Seat]],
        kinds: Sequence[int],
        keys: Tensor,
        dtype: torch.dtype,
        device: torch.device | str,
    ) -> None:
        super().__init__(spaces, keys, dtype, device)
        self._failure, self._makers, self._dtype = f"The env {name} fails", makers, dtype
        # Seats are made when first needed, and are known by their kind and a number.
        self._made: dict[tuple[int, int], Seat] = {}
        per_run = torch.tensor(kinds, device=device).view(-1, *[1] * (keys.ndim - 1))
        self.register_buffer("kinds", per_run.expand_as(keys).clone())
        self.register_buffer("seats", self._free_seats())
        self.register_buffer("current", self.observation_spec["observation"].zero())

    def observation(self) -> Tensor:
        return self.current.clone()

    def move(self, action: Tensor) -> Outcome:
        with blamed(self._failure):
            seats, actions = self._taken_seats(), action.view(-1).tolist()
            rewards = [seat.step(each) for seat, each in zip(seats, actions, strict=True)]
            self._observe(seats)
        endings = [[seat.terminated for seat in seats], [seat.truncated for seat in seats]]
        terminated, truncated = self._tensor(endings).view(2, *self.keys.shape)
        reward = self._tensor(rewards).to(self._dtype).view_as(terminated)
        return Outcome(self.observation(), reward, terminated, truncated)

    def restart(self, which: Tensor) -> None:
        if not which.any():
            return
        with blamed(self._failure):
            seats, seeds = self._taken_seats(), self._seeds(self.episodes_begun)
            for at in which.reshape(-1).nonzero()[:, 0].tolist():
                seats[at].begin(seeds[at])
            self._observe(seats)
        self.episodes_begun.add_(which)

    def begin_episodes(self, numbers: Tensor) -> None:
        # Rows may be copies of one run, which must not share a seat.
        self.seats.copy_(self._free_seats())
        super().begin_episodes(numbers)

    def saved(self) -> dict[str, Any]:
        actions = [torch.tensor(seat.actions, dtype=torch.int32) for seat in self._taken_seats()]
        return {**super().saved(), "actions": actions}

    def restore(self, saved: dict[str, Any]) -> Tensor:
        """Gymnasium has no way to save an env, so each episode is played again from its seed."""
        super().restore(saved)
        expected, seats = self.observation(), self._taken_seats()
        seeds = self._seeds(self.episodes_begun - 1)
        with blamed(self._failure):
            for seat, seed, actions in zip(seats, seeds, saved["actions"], strict=True):
                seat.begin(seed)
                for action in actions.tolist():
                    seat.step(action)
            self._observe(seats)
        ended = self._tensor([seat.terminated or seat.truncated for seat in seats])
        strayed = (self.current != expected).flatten(self.keys.ndim).any(-1)
        lost = strayed | ended.view_as(strayed)
        self.restart(lost)
        return lost

    def close(self, *, raise_if_closed: bool = True) -> None:
        while self._made:
            self._made.popitem()[1].env.close()
        super().close(raise_if_closed=raise_if_closed)

    def _free_seats(self) -> Tensor:
        taken, numbers = Counter[int](), []
        for kind in self.kinds.view(-1).tolist():
            numbers.append(taken[kind])
            taken[kind] += 1
        return self.kinds.new_tensor(numbers).view_as(self.kinds)

    def _taken_seats(self) -> list[Seat]:
        names = list(zip(self.kinds.view(-1).tolist(), self.seats.view(-1).tolist(), strict=True))
        for name in names:
            if name not in self._made:
                self._made[name] = self._makers[name[0]]()
        return [self._made[name] for name in names]

    def _seeds(self, episodes: Tensor) -> list[int]:
        return integers(self.keys, episodes, 1, self.keys.new_tensor(_SEEDS)).view(-1).tolist()

    def _observe(self, seats: Sequence[Seat]) -> None:
        self.current.copy_(self._tensor([seat.observation for seat in seats]).view_as(self.current))

    def _tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(np.array(values)).to(self.keys.device)
