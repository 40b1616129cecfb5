# RL Baselines3 Zoo's DQN settings for CartPole-v1.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    hidden_sizes: [256, 256]
    lr: 2.3e-3
    gamma: 0.99
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 10 steps
    epsilon_start: 1.0
    epsilon_end: 0.04
    epsilon_decay: 8000 steps
    learning_starts: 1000
    steps_per_update: 256
    updates_per_step: 128
data:
  env: CartPole-v1
  buffer_size: 100000
  batch_size: 64
transfer:
  method: none
seeds: 5
budget: 50000 steps
evaluation: {every: 5000 steps, episodes: 50}
