# Buffer transfer from Gymnasium's LunarLander to one with half the gravity.
# It needs Box2D: pip install "gymnasium[box2d]".
model:
  class_path: lit_ertransfer.DQN
  init_args:
    hidden_sizes: [64, 64]
    lr: 1.0e-3
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 250 steps
    epsilon_start: 1.0
    epsilon_end: 0.05
    epsilon_decay: 10000 steps
data:
  env: LunarLander-v3
  env_kwargs: {gravity: -5.0}
  floor: -3000                        # it has no lowest return, so this is a convention
  buffer_size: 50000
  batch_size: 64
source:
  env: LunarLander-v3
  budget: 100000 steps
  screen_every: 10000 steps
  transitions: 20000
transfer:
  method: buffer
seeds: 3
budget: 50000 steps
evaluation: {every: 5000 steps, episodes: 5}
