"""Any task as one Gymnasium env."""

from collections.abc import Mapping

from gymnasium.envs.registration import EnvSpec

from lit_ertransfer.envs.gym import registry
from lit_ertransfer.envs.gym.task import GymnasiumTask, Recipe
from lit_ertransfer.envs.task import Task


def recipe_of(task: Task, physics: Mapping[str, float]) -> Recipe:
    if isinstance(task, GymnasiumTask):
        return task.recipe
    return Recipe(
        name=task.name,
        id=EnvSpec(task.kind, f"{registry.__name__}:BuiltInEnv", kwargs={"task": task.name}),
        env_kwargs=task.complete_physics(physics),
        time_limit=task.time_limit,
    )
