"""Figures to check a replication against: the thesis's, and an independent implementation's."""

AGENTS = ("DQN", "DoubleDQN", "DQV")
VARIANTS = ("buffer", "model", "double")
FROM_MOD, TO_MOD = "from mod", "to mod"
STANDARD_TASKS = {"CartPole": "CartPole-v0", "Acrobot": "Acrobot-v1"}
EVALUATION_EPISODES = {"CartPole": range(0, 201, 2), "Acrobot": range(0, 1001, 20)}

COLUMNS = [(agent, direction) for agent in AGENTS for direction in (FROM_MOD, TO_MOD)]
PUBLISHED = {
    # Table 3.1, in the order of COLUMNS.
    ("CartPole", "buffer"): (0.21, 0.0, 0.10, 0.13, 0.26, 0.30),
    ("CartPole", "model"): (0.36, 0.23, 0.11, 0.19, 0.26, 0.22),
    ("CartPole", "double"): (0.28, 0.24, 0.13, 0.12, 0.17, 0.29),
    # Table 3.2.
    ("Acrobot", "buffer"): (0.0, 0.17, 0.04, -0.14, -0.19, 0.04),
    ("Acrobot", "model"): (0.19, -0.10, -0.08, -0.58, -0.37, -0.17),
    ("Acrobot", "double"): (0.05, -0.21, -0.08, 0.01, -0.04, 0.11),
}

# The independent implementation used the literal physics and a source per seed.
INDEPENDENT_SEEDS = {"CartPole": 100, "Acrobot": 40}
INDEPENDENT_SCRATCH_SCORES = {"CartPole": (106, 111, 110), "Acrobot": (-279, -285, -221)}
INDEPENDENT_SCRATCH_SPREAD = {"CartPole": 22, "Acrobot": 33}
INDEPENDENT_RATIOS = {
    # Means of both directions in the order of VARIANTS, and their standard error.
    ("CartPole", ("DQN",)): ((0.17, 0.30, 0.32), 0.025),
    ("CartPole", AGENTS): ((0.15, 0.26, 0.26), 0.015),
    ("Acrobot", AGENTS): ((0.02, -0.03, -0.03), 0.012),
}


def published_ratio(task: str, variant: str, agent: str, direction: str) -> float:
    """The thesis's value on our scale: its code divided by the transfer's area, not scratch's."""
    printed = PUBLISHED[task, variant][COLUMNS.index((agent, direction))]
    return printed / (1 - printed)
