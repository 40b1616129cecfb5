"""Importing this registers each built-in task with Gymnasium, as `lit_ertransfer/<name>`."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.envs.tensor.drawing import draw
from lit_ertransfer.envs.tensor.env import TensorEnv
from lit_ertransfer.envs.tensor.tasks import TASKS, TensorTask
from lit_ertransfer.errors import UserError, shown, unknown_name
from lit_ertransfer.report.tasks import SCORE_SCALES

NAMESPACE = "lit_ertransfer"


class BuiltInEnv(gymnasium.Env):
    """One run of a built-in task. It never truncates: `gymnasium.make` adds the time limit.

    Args:
        task: The task's name.
        physics: Changes to the task's physics.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, task: str, render_mode: str | None = None, **physics: float) -> None:
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown_name("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        chosen = find_task(task)
        assert isinstance(chosen, TensorTask)
        # NumPy's numbers become Python's.
        complete = chosen.complete_physics({k: np.asarray(v).tolist() for k, v in physics.items()})
        # Like Gymnasium's own tasks, this integrates in float64 and shows float32.
        keys = torch.zeros(1, dtype=torch.int64)
        self.tensor_env = env = chosen.env_class(
            [complete], [chosen.time_limit], keys, torch.float64
        )
        self.action_space = Discrete(env.spaces.actions)
        self.observation_space = _observation_space(env, complete)
        self.metadata = {
            **self.metadata,
            "render_fps": env.steps_per_second(complete),
            "floor": chosen.floor,
            "render_modes": self.metadata["render_modes"] * (task in TASKS),
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        keys = self.tensor_env.keys.fill_(int(self.np_random.integers(2**63)))
        self.tensor_env.begin_episodes(torch.zeros_like(keys))
        return self._as_array(self.tensor_env.observation()), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in self.action_space:
            raise UserError(f"The action is {shown(action)}. Give one from {self.action_space}.")
        outcome = self.tensor_env.move(self.tensor_env.keys.new_tensor([int(action)]))
        observation = self._as_array(outcome.observation)
        return observation, float(outcome.reward), bool(outcome.terminated), False, {}

    def render(self) -> Any:
        return draw(self.tensor_env) if self.render_mode else None

    def _as_array(self, observation: torch.Tensor) -> np.ndarray:
        return observation[0].cpu().numpy().astype(self.observation_space.dtype)


def _observation_space(env: TensorEnv, physics: dict[str, float]) -> Box:
    if env.spaces.is_image:
        return Box(0, 255, env.spaces.observation_shape, np.uint8)
    low, high = np.array(env.observation_bounds(physics), np.float32)
    return Box(low, high)


for _task in TASKS.values():
    gymnasium.register(
        f"{NAMESPACE}/{_task.name}",
        f"{__name__}:{BuiltInEnv.__name__}",
        max_episode_steps=_task.time_limit,
        reward_threshold=SCORE_SCALES[_task.name].threshold,
        kwargs={"task": _task.name},
    )
