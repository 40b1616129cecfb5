"""How well a source's transitions foretell those seen in the target."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from lit_ertransfer.replay.transitions import Transitions

_NEIGHBOURS = 32
_RIDGE = 1e-3
# A rare event, such as reaching a goal, is hard to foretell in any task.
_SHARE_OF_MISSES_FORGIVEN = 0.05
# What the source cannot foretell even of itself, such as noise, says nothing of the target.
_LEAST_FORETOLD = 0.5
_LEAST_SWAY_OF_ACTIONS = 0.01


def agreement(source: Transitions, seen: Transitions) -> float:
    """1 if the source foretells the target as well as it does itself, 0 or less if not at all.

    An outcome is the reward, or the change in one feature. The worst of them counts, or else
    the effect of the actions, which may be small beside the rest and is what a policy needs.
    """
    distances = _distances(source, seen)
    actions = source.action.unique()
    by_action = torch.stack([_foretell(source, seen, distances, action) for action in actions])
    is_taken = (seen.action == actions.unsqueeze(1)).unsqueeze(-1)
    foretold, actual = (by_action * is_taken).sum(0), _outcomes(seen)

    like_seen = distances.argmin(1)
    own = source.at(like_seen)
    to_others = _distances(source, own).scatter_(1, like_seen.unsqueeze(1), torch.inf)
    of_itself = _foretell(source, own, to_others, own.action.unsqueeze(1))
    with_itself = _concordance(of_itself, _outcomes(own))
    telling = with_itself > _LEAST_FORETOLD

    ratios = torch.where(telling, _concordance(foretold, actual) / with_itself, 1)
    columns = (each[:, telling] for each in (by_action.mean(0), foretold, actual))
    return min(1.0, float(ratios.min()), _effect_of_actions(*columns))


def _outcomes(steps: Transitions) -> Tensor:
    return torch.cat([steps.next_observation - steps.observation, steps.reward], -1).double()


def _scale(source: Transitions) -> Tensor:
    return source.observation.std(0).clamp_min(1e-6)


def _distances(source: Transitions, asked: Transitions) -> Tensor:
    scale = _scale(source)
    return torch.cdist(asked.observation / scale, source.observation / scale)


def _foretell(source: Transitions, asked: Transitions, distances: Tensor, action: Tensor) -> Tensor:
    """The outcomes of `action`, by a linear fit to the nearest source transitions that took it."""
    eligible = distances.masked_fill(source.action != action, torch.inf)
    distance, nearest = eligible.topk(min(_NEIGHBOURS, len(source.action)), largest=False)
    near = source.at(nearest)
    offsets = (near.observation - asked.observation.unsqueeze(1)) / _scale(source)
    offsets = pad(offsets.double(), (1, 0), value=1)
    weighted = (offsets * distance.isfinite().unsqueeze(-1)).mT
    ridge = _RIDGE * torch.eye(offsets.shape[-1]).to(offsets)
    ridge[0, 0] = 1e-12  # the intercept is the forecast, and must not shrink
    return torch.linalg.solve(weighted @ offsets + ridge, weighted @ _outcomes(near))[:, 0]


def _concordance(foretold: Tensor, actual: Tensor) -> Tensor:
    """Lin's coefficient for each outcome: 1 for equal values, 0 for unrelated, -1 for opposed."""
    count = len(actual) - int(_SHARE_OF_MISSES_FORGIVEN * len(actual))
    misses, kept = (foretold - actual).square().topk(count, 0, largest=False)
    foretold, actual = foretold.gather(0, kept), actual.gather(0, kept)
    by_chance = (foretold.mean(0) - actual.mean(0)).square()
    by_chance = by_chance + foretold.var(0, correction=0) + actual.var(0, correction=0)
    # So that a constant agrees with the same constant, whatever rounding does to the fit.
    noise = 1e-12 + 1e-4 * actual.square().mean(0)
    return 1 - misses.mean(0) / (by_chance + noise)


def _effect_of_actions(regardless: Tensor, foretold: Tensor, actual: Tensor) -> float:
    """1 if actions do as much as foretold, 0.8 for half or twice that, and -1 for the opposite."""
    regardless, foretold, actual = (each - each.mean(0) for each in (regardless, foretold, actual))
    # Only that part of the foretold effect counts which the state alone does not explain.
    slope = (foretold * regardless).sum(0) / regardless.square().sum(0).clamp_min(1e-18)
    effect = foretold - slope * regardless
    size = foretold.square().sum(0).clamp_min(1e-12)
    sway = (effect.square().sum(0) / size).sum()
    if sway < _LEAST_SWAY_OF_ACTIONS:
        return 1
    gain = ((effect * actual).sum(0) / size).sum() / sway
    return float(2 * gain / (1 + gain.square()))
