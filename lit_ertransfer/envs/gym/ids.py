"""From an env's name, as users write it, to the recipe that makes it."""

from typing import Any

import gymnasium

from lit_ertransfer.envs.gym.atari import atari_recipe
from lit_ertransfer.envs.gym.task import Recipe
from lit_ertransfer.envs.tensor.tasks import TASKS
from lit_ertransfer.errors import UserError, nearest_name, shown
from lit_ertransfer.usercode import import_named

_OUR_REGISTRY = "lit_ertransfer.envs.gym.registry"


def recipe_for(name: str, **options: Any) -> Recipe:
    if name in TASKS and name not in gymnasium.registry:
        return Recipe(name=name, id=f"{_OUR_REGISTRY}:lit_ertransfer/{name}", **options)
    module, colon, wanted = name.rpartition(":")
    if module:
        import_named("env", module)
    found = _registered(wanted)
    # Another game of that name, registered by the user, comes before Atari's.
    may_be_atari = found is None or "ale_py" in str(gymnasium.registry[found].entry_point)
    if may_be_atari and (atari := atari_recipe(wanted, **options)):
        return atari
    if found is None:
        nearest = nearest_name(wanted, [*TASKS, *gymnasium.registry])
        hint = f" Did you mean {module + colon + nearest!r}?" if nearest else ""
        raise UserError(
            f"Unknown env {shown(name)}.{hint} Give one of {', '.join(TASKS)}, a Gymnasium id, "
            "or module:Id for one that your module registers."
        )
    return Recipe(name=module + colon + found, id=module + colon + found, **options)


def _registered(wanted: str) -> str | None:
    """The id in Gymnasium's spelling. Without a version, it is the latest one."""
    if wanted in gymnasium.registry:
        return wanted
    specs = sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0)
    ids = {spec.id.removesuffix(f"-v{spec.version}").casefold(): spec.id for spec in specs}
    ids |= {spec.id.casefold(): spec.id for spec in specs}
    return ids.get(wanted.casefold())
