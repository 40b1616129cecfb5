"""Trains Stable-Baselines3's DQN on a fit's settings and a seed, and prints its final score."""

import json
import sys

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# Far from every training seed, so that the agent is scored on starts of their own.
EVALUATION_SEEDS = 1_000_000


def steps(duration: str) -> int:
    return int(duration.removesuffix(" steps"))


config, seed = json.loads(sys.argv[1]), int(sys.argv[2])
model, data, budget = config["model"]["init_args"], config["data"], steps(config["budget"])
if (model["loss"], model["clip_value"]) != ("huber", None):
    raise SystemExit("Stable-Baselines3 has only `loss: huber` and `clip_value: null`.")
torch.set_num_threads(1)
torch.set_flush_denormal(True)
agent = DQN(
    "MlpPolicy",
    data["env"],
    policy_kwargs={"net_arch": model["hidden_sizes"]},
    learning_rate=model["lr"],
    gamma=model["gamma"],
    max_grad_norm=model["clip_norm"],
    target_update_interval=steps(model["target_sync"]),
    exploration_initial_eps=model["epsilon_start"],
    exploration_final_eps=model["epsilon_end"],
    exploration_fraction=steps(model["epsilon_decay"]) / budget,
    learning_starts=model["learning_starts"],
    train_freq=model["steps_per_update"],
    gradient_steps=model["updates_per_step"],
    buffer_size=data["buffer_size"],
    batch_size=data["batch_size"],
    device="cpu",
    seed=seed,
).learn(budget)
episodes = config["evaluation"]["episodes"]
envs = make_vec_env(data["env"], episodes, seed=EVALUATION_SEEDS + seed * episodes)
print(evaluate_policy(agent, envs, episodes, deterministic=True)[0])
