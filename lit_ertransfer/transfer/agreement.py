"""How well a source's transitions foretell those seen in the target."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from lit_ertransfer.replay.transitions import Transitions

_NEIGHBOURS = 32
_RIDGE = 1e-3
# What the source cannot foretell even of itself, such as noise, says nothing of the target.
_LEAST_FORETOLD = 0.5


def agreement(source: Transitions, seen: Transitions) -> float:
    """1 if the source foretells the target as well as it does itself, 0 or less if not at all.

    An outcome is the reward, or the change in one feature. The worst of them counts.
    """
    foretold, like_seen = _foretell(source, seen)
    own = source.at(like_seen)
    with_itself = _concordance(_foretell(source, own, left_out=like_seen)[0], _outcomes(own))
    with_target = _concordance(foretold, _outcomes(seen))
    ratios = torch.where(with_itself > _LEAST_FORETOLD, with_target / with_itself, 1)
    return float(ratios.min().clamp_max(1))


def _outcomes(steps: Transitions) -> Tensor:
    return torch.cat([steps.next_observation - steps.observation, steps.reward], -1).double()


def _foretell(
    source: Transitions, asked: Transitions, left_out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """A linear fit to the nearest source transitions with each action; and the nearest one."""
    scale = source.observation.std(0).clamp_min(1e-6)
    known, wanted = source.observation / scale, asked.observation / scale
    distances = torch.cdist(wanted, known)
    distances.masked_fill_(asked.action.unsqueeze(1) != source.action, torch.inf)
    if left_out is not None:
        distances.scatter_(1, left_out.unsqueeze(1), torch.inf)
    distance, nearest = distances.topk(min(_NEIGHBOURS, len(known)), largest=False)
    offsets = pad((known[nearest] - wanted.unsqueeze(1)).double(), (1, 0), value=1)
    weighted = (offsets * distance.isfinite().unsqueeze(-1)).mT
    ridge = _RIDGE * torch.eye(offsets.shape[-1]).to(offsets)
    ridge[0, 0] = 1e-12  # the intercept is the forecast, and must not shrink
    fit = torch.linalg.solve(weighted @ offsets + ridge, weighted @ _outcomes(source.at(nearest)))
    return fit[:, 0], nearest[:, 0]


def _concordance(foretold: Tensor, actual: Tensor) -> Tensor:
    """Lin's coefficient for each outcome: 1 for equal values, 0 for unrelated, -1 for opposed."""
    by_chance = (foretold.mean(0) - actual.mean(0)).square()
    by_chance = by_chance + foretold.var(0, correction=0) + actual.var(0, correction=0)
    # So that a constant reward agrees with the same constant.
    return 1 - (foretold - actual).square().mean(0) / (by_chance + 1e-9)
