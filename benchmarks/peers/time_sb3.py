"""Times Stable-Baselines3's DQN on the settings in the first argument, and prints JSON."""

import json
import sys
import time

import torch
from stable_baselines3 import DQN

settings = json.loads(sys.argv[1])
torch.set_num_threads(1)
torch.set_flush_denormal(True)
model = DQN(
    "MlpPolicy",
    settings["env"],
    learning_rate=settings["lr"],
    gamma=settings["gamma"],
    buffer_size=settings["buffer_size"],
    batch_size=settings["batch_size"],
    learning_starts=settings["batch_size"],
    train_freq=1,
    gradient_steps=1,
    target_update_interval=settings["target_sync"],
    exploration_initial_eps=settings["epsilon_start"],
    exploration_final_eps=settings["epsilon_end"],
    exploration_fraction=settings["epsilon_steps"] / settings["steps"],
    policy_kwargs={"net_arch": settings["hidden_sizes"]},
    device="cpu",
    seed=0,
)
began = time.perf_counter()
model.learn(settings["steps"])
seconds = time.perf_counter() - began
print(json.dumps({"updates": model._n_updates, "seconds": seconds, "compile_seconds": 0}))
