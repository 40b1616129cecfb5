# RL Baselines3 Zoo's DQN settings for LunarLander-v3. Needs `pip install "gymnasium[box2d]"`.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    hidden_sizes: [256, 256]
    lr: 6.3e-4
    gamma: 0.99
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 250 steps
    epsilon_start: 1.0
    epsilon_end: 0.1
    epsilon_decay: 12000 steps
    learning_starts: 0
    steps_per_update: 4
    updates_per_step: 4
data:
  env: LunarLander-v3
  buffer_size: 50000
  batch_size: 128
transfer:
  method: none
seeds: 5
budget: 100000 steps
evaluation: {every: 10000 steps, episodes: 50}
