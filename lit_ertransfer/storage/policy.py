"""A trained Q-network that acts greedily."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lit_ertransfer.envs.gym.actions import action_names, discrete_actions
from lit_ertransfer.envs.gym.observations import reader_for
from lit_ertransfer.errors import UserError
from lit_ertransfer.networks.layers import Network
from lit_ertransfer.runs.spaces import Spaces


class Policy(nn.Module):
    """Call it with an observation, or a batch of them, for the greedy action.

    It takes flat vectors, or images of bytes with the channels first. See `for_env` for others.
    """

    def __init__(self, q: Network, spaces: Spaces) -> None:
        super().__init__()
        self.q, self.spaces = q, spaces

    @torch.no_grad()
    def q_values(self, observation: ArrayLike) -> Tensor:
        weight, shape = self.q.head.weight, self.spaces.observation_shape
        tensor = self._tensor(observation)
        if tensor.shape[-len(shape) :] != shape:
            raise self._misfit(f"shape {tuple(tensor.shape)}")
        tensor = as_bytes(tensor) if self.spaces.is_image else tensor.to(weight.dtype)
        values = self.q(tensor.to(weight.device).reshape(1, -1, *shape))
        return values.reshape(*tensor.shape[: -len(shape)], -1)

    def forward(self, observation: ArrayLike) -> Any:
        actions = self.q_values(observation).argmax(-1)
        actions += self.spaces.first_action
        return actions.item() if actions.ndim == 0 else actions.cpu().numpy()

    def for_env(self, env: gymnasium.Env) -> Callable[[Any], int]:
        """A function from one observation, just as `env` gives it, to the action for its `step`."""
        reader, actions, own = reader_for(env), discrete_actions(env, "This env"), self.spaces
        names = action_names(env) if own.action_names else ()
        offered = Spaces(reader.shape, int(actions.n), reader.frames, int(actions.start), names)
        sizes = {(each.observation_shape, each.actions) for each in (offered, own)}
        if len(sizes) > 1 or names not in ((), own.action_names):
            raise UserError(
                f"This policy has {own}, and the env has {offered}. "
                "Give the env the wrappers and actions that the policy was trained with."
            )

        def act(observation: Any) -> int:
            if own.is_image and np.asarray(observation).dtype != bool:
                as_bytes(self._tensor(observation))  # the reader would truncate floats
            return self(reader.read(observation)) - own.first_action + offered.first_action

        return act

    def _tensor(self, observation: Any) -> Tensor:
        if isinstance(observation, Tensor):
            return observation
        try:
            return torch.from_numpy(np.array(observation, order="C"))
        except (TypeError, ValueError) as error:
            raise self._misfit(f"a {type(observation).__name__}") from error

    def _misfit(self, got: str) -> UserError:
        return UserError(
            f"This policy has {self.spaces}; got {got}. "
            "For an env's own observations, call `policy.for_env(env)`."
        )


def as_bytes(images: Tensor) -> Tensor:
    """A cast alone would turn pixels from 0 to 1 into a black image."""
    if images.dtype == torch.uint8:
        return images
    pixels = images.to(torch.uint8)
    if (
        images.is_floating_point()
        or images.dtype == torch.bool
        or (pixels.long() != images.long()).any()
    ):
        raise UserError(
            f"The images are {images.dtype}, and not whole numbers from 0 to 255. "
            "Give them as uint8, unscaled."
        )
    return pixels
