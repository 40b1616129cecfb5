"""Transitions of random images, stacked as an env would stack them."""

import numpy as np
import torch

from lit_ertransfer.replay.transitions import Transitions


class Player:
    """An episode ends with the chance `ending` at each step."""

    def __init__(self, spaces, seed, ending=0.2, shades=256):
        self.spaces, self.ending, self.shades = spaces, ending, shades
        self.random = np.random.default_rng(seed)
        self.observation = self.image(spaces.observation_shape[0])

    def image(self, channels):
        shape = (channels, *self.spaces.observation_shape[1:])
        return torch.from_numpy(self.random.integers(self.shades, size=shape, dtype=np.uint8))

    def step(self):
        before, channels = self.observation, len(self.observation) // self.spaces.frames
        after = torch.cat([before[channels:], self.image(channels)])
        ended, by_time = (self.random.random(2) < [self.ending, 0.5]).tolist()
        self.observation = self.image(len(before)) if ended else after
        return Transitions(
            observation=before,
            action=torch.tensor(self.random.integers(self.spaces.actions)),
            reward=torch.tensor([self.random.normal()]),
            next_observation=after,
            terminated=torch.tensor([ended and not by_time]),
            truncated=torch.tensor([ended and by_time]),
            origin=torch.tensor(self.random.integers(2)),
        )

    def play(self, length):
        return stacked([self.step() for _ in range(length)])


def stacked(steps):
    return Transitions(*map(torch.stack, zip(*steps, strict=True)))


def assert_same(found, expected):
    for name, ours, theirs in zip(Transitions._fields, found, expected, strict=True):
        assert ours.dtype == theirs.dtype and ours.equal(theirs), name
