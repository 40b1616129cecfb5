# RL Baselines3 Zoo's DQN settings for MountainCar-v0.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    hidden_sizes: [256, 256]
    lr: 4.0e-3
    gamma: 0.98
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 600 steps
    epsilon_start: 1.0
    epsilon_end: 0.07
    epsilon_decay: 24000 steps
    learning_starts: 1000
    steps_per_update: 16
    updates_per_step: 8
data:
  env: MountainCar-v0
  buffer_size: 10000
  batch_size: 128
transfer:
  method: none
seeds: 5
budget: 120000 steps
evaluation: {every: 12000 steps, episodes: 50}
