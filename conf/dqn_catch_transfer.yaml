# A convolutional DQN learns Catch in a wind, with a buffer, weights or both from still air.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    hidden_sizes: [32]  # after one convolution
    lr: 2.0e-3
    gamma: 0.8
    target_sync: 50 steps
    epsilon_start: 1.0
    epsilon_end: 0.1
    epsilon_decay: 1000 steps
    steps_per_update: 3
data:
  env: Catch-wind
  physics: {}  # such as {wind: -1, paddle_width: 2}
  buffer_size: 4000
  batch_size: 32
source:
  env: Catch-v0  # trained on first use, then cached
transfer:
  method: [buffer, model, double]
  baseline: true
seeds: 5
budget: 7500 steps
evaluation: {every: 300 steps, episodes: 20}
