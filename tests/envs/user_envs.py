"""Envs as users write them. Tests name this module in `data.env`."""

import itertools

import gymnasium
import numpy as np
from gymnasium import spaces

from lit_ertransfer import Spaces, TensorEnv


class Corridor(gymnasium.Env):
    """Walk right to the goal. Actions are -1, 0 and 1, and the observation is reused in place."""

    reward_range = (-1, 0)

    def __init__(self, length=5, label="", scale=1.0):
        self.length, self.label, self.scale = length, label, scale
        self.action_space = spaces.Discrete(3, start=-1)
        self.observation_space = spaces.Box(-100, 100, (3,), np.float64)
        self._seen = np.zeros(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._seen[:] = 0, 0, self.np_random.random()
        return self._seen, {}

    def step(self, action):
        assert action in self.action_space and self._seen[0] < self.length
        self._seen[:2] = max(0, self._seen[0] + action), action
        return self._seen, -1.0, self._seen[0] >= self.length, False, {}


class Unrepeatable(Corridor):
    """Ignores its seed."""

    starts = itertools.count()

    def reset(self, *, seed=None, options=None):
        self._seen[:] = 0, 0, next(self.starts)
        return self._seen, {}


class Sampled(gymnasium.Env):
    """Shows samples of any space, and never ends by itself."""

    def __init__(self, seen=None, actions=None, names=None, reward=0.0):
        self.observation_space = seen or spaces.Box(0, 1, (2,))
        self.action_space = actions or spaces.Discrete(len(names or "ab"))
        self.reward = reward
        if names:
            self.get_action_meanings = lambda: names

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.last = self.observation_space.sample()
        return self.last, {}

    def step(self, action):
        self.last = self.observation_space.sample()
        return self.last, self.reward, False, False, {}


class Broken(Corridor):
    def step(self, action):
        return 1 / 0


class Trail(TensorEnv):
    """Remembers its last place."""

    spaces, state_size = Spaces((2,), 2), 2
    initial_state = staticmethod(lambda noise: 0 * noise)
    dynamics = staticmethod(lambda at, action, _: ((at[0] + 1, at[0]), at[0], at[0] > 9))


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=20, reward_threshold=-6)
gymnasium.register("Unrepeatable-v0", Unrepeatable, max_episode_steps=20)
gymnasium.register("Sampled-v0", Sampled)
gymnasium.register("Broken-v0", Broken)
