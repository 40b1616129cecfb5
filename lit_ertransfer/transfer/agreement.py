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
# A factor must leave at most this share of the squared misses.
_MISSES_LEFT = 0.05
# Beyond this, rescaled transitions lead to states of which the source knows nothing.
_LARGEST_FACTOR = 3.5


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


def factors(source: Transitions, seen: Transitions) -> Tensor:
    """How many times as fast each feature changes in the target; 1 unless that is all it takes."""
    forecast = _foretell(source, seen, _distances(source, seen), seen.action.unsqueeze(1))
    foretold, actual = forecast[:, :-1], _outcomes(seen)[:, :-1]
    slope = (foretold * actual).sum(0) / foretold.square().sum(0).clamp_min(1e-18)
    before, after = ((actual - factor * foretold).square().sum(0) for factor in (1, slope))
    explains = (
        (after < _MISSES_LEFT * before) & (slope > 1 / _LARGEST_FACTOR) & (slope < _LARGEST_FACTOR)
    )
    return torch.where(explains, slope, 1).to(source.observation)


def rescaled(source: Transitions, by: Tensor) -> Transitions:
    change = source.next_observation - source.observation
    return source._replace(next_observation=source.next_observation + (by - 1) * change)


def _outcomes(steps: Transitions) -> Tensor:
    return torch.cat([steps.next_observation - steps.observation, steps.reward], -1).double()


def _scale(source: Transitions) -> Tensor:
    return source.observation.std(0).clamp_min(1e-6)


def _distances(source: Transitions, asked: Transitions) -> Tensor:
    scale = _scale(source)
    return torch.cdist(asked.observation / scale, source.observation / scale)


def _foretell(source: Transitions, asked: Transitions, distances: Tensor, action: Tensor) -> Tensor:
    """The outcomes of `action`, by a linear fit to the nearest source transitions that took it."""
    eligible = distances + torch.where(source.action == action, 0, torch.inf)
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
    """1 if actions do as much as foretold, 0.8 for half or twice that, and -1 for the opposite.

    It is the worse of two values, a standard error apart each way, so no evidence earns no trust.
    """
    columns = (each - each.mean(0) for each in (regardless, foretold, actual))
    regardless, foretold, actual = columns
    size = foretold.square().sum(0).sqrt().clamp_min(1e-6)
    # Only what the state alone does not explain counts, of both forecast and fact.
    unit = regardless / regardless.norm(dim=0).clamp_min(1e-9)
    effect, seen = ((each - unit * (unit * each).sum(0)) / size for each in (foretold, actual))
    sway = effect.square().sum()
    if sway < 1e-9:
        return 0
    gain = (effect * seen).sum() / sway
    error = (effect * (seen - gain * effect)).sum(1).norm() / sway
    gains = torch.stack([gain - error, gain + error])
    return float((2 * gains / (1 + gains.square())).min())
