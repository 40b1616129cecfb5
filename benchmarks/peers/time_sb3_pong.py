"""Times Stable-Baselines3's DQN on Pong, on the settings in the first argument, and prints JSON."""

import json
import sys
import time

import ale_py  # noqa: F401
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

settings = json.loads(sys.argv[1])
torch.set_num_threads(1)
torch.set_flush_denormal(True)
env = make_atari_env("PongNoFrameskip-v4", seed=0, wrapper_kwargs={"terminal_on_life_loss": False})
model = DQN(
    "CnnPolicy",
    VecFrameStack(env, 4),
    learning_rate=settings["lr"],
    buffer_size=settings["buffer_size"],
    batch_size=settings["batch_size"],
    learning_starts=settings["batch_size"],
    train_freq=settings["steps_per_update"],
    target_update_interval=settings["target_sync"],
    exploration_initial_eps=settings["epsilon"],
    exploration_final_eps=settings["epsilon"],
    max_grad_norm=settings["clip_norm"],
    device="cpu",
    seed=0,
)
began = time.perf_counter()
model.learn(settings["steps"])
seconds = time.perf_counter() - began
print(json.dumps({"updates": model._n_updates, "seconds": seconds, "compile_seconds": 0}))
