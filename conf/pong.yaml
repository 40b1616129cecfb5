# One Pong agent from scratch, with settings that learn in under an hour of one CPU core.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    lr: 2.0e-4
    gamma: 0.98
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 1000 steps
    epsilon_start: 1.0
    epsilon_end: 0.01
    epsilon_decay: 50000 steps
    learning_starts: 5000
    steps_per_update: 4
data: {env: PongDeterministic-v4, actions: [NOOP, RIGHT, LEFT], buffer_size: 100000}
transfer: {method: none}
seeds: 1
budget: 260000 steps
evaluation: {every: 20000 steps, episodes: 3}
