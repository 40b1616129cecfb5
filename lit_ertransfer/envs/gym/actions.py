"""Which actions an env offers, and what they mean."""

from collections.abc import Sequence

import gymnasium
from gymnasium.spaces import Box, Discrete

from lit_ertransfer.errors import UserError, unknown_name


def discrete_actions(env: gymnasium.Env, name: str) -> Discrete:
    space = env.action_space
    if isinstance(space, Discrete):
        return space
    if isinstance(space, Box):
        raise UserError(
            f"{name} has a continuous action space, {space}, and our agents choose among discrete "
            "actions. Choose another env, or add the wrapper DiscretizeAction."
        )
    raise UserError(
        f"{name} has the action space {space}, and our agents need a Discrete one. "
        "Add a wrapper that numbers its actions."
    )


def action_names(env: gymnasium.Env) -> tuple[str, ...]:
    """From `get_action_meanings`, as Atari has it, unless a wrapper has changed the actions."""
    while isinstance(env, gymnasium.Wrapper) and not hasattr(env, "get_action_meanings"):
        if isinstance(env, gymnasium.ActionWrapper) or env.action_space != env.env.action_space:
            return ()
        env = env.env
    names = tuple(map(str, getattr(env, "get_action_meanings", tuple)()))
    return names if len(set(names)) == len(names) == getattr(env.action_space, "n", 0) else ()


class NamedActions(gymnasium.ActionWrapper):
    """Offers only the actions with these meanings, in this order."""

    def __init__(self, env: gymnasium.Env, names: Sequence[str], env_name: str) -> None:
        super().__init__(env)
        offered = action_names(env)
        if not offered:
            raise UserError(
                f"`actions` is set, but {env_name} does not name its actions. "
                "Remove it, or give the env a get_action_meanings method."
            )
        known = {name.casefold(): at for at, name in enumerate(offered)}
        for name in names:
            if name.casefold() not in known:
                raise unknown_name(f"{env_name} action", name, offered)
        chosen, first = [known[name.casefold()] for name in names], env.action_space.start  # type: ignore[attr-defined]
        if len(set(chosen)) < max(1, len(chosen)):
            raise UserError(f"`actions` is {list(names)}. Give at least one, and each only once.")
        self._names = [offered[at] for at in chosen]
        self._numbers = [int(first) + at for at in chosen]
        self.action_space = Discrete(len(chosen))

    def action(self, action: int) -> int:
        return self._numbers[action]

    def get_action_meanings(self) -> list[str]:
        return self._names
