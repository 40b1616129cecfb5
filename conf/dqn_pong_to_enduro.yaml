# Pong to Enduro at full scale: 10 million steps on each game. It wants a GPU, and 15 GB a seed.
# conf/demos/ has a version that takes a few minutes.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    lr: 1.0e-4
    gamma: 0.99
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 8000 steps
    epsilon_start: 1.0
    epsilon_end: 0.01
    epsilon_decay: 1000000 steps
    learning_starts: 50000
    steps_per_update: 4
data:
  env: EnduroDeterministic-v0
  actions: [NOOP, FIRE, RIGHT, LEFT, RIGHTFIRE, LEFTFIRE]   # those of both games; the source's too
  buffer_size: 1000000
  batch_size: 32
source:
  env: PongDeterministic-v4
  budget: 10000000 steps
transfer:
  method: buffer
seeds: 1
budget: 10000000 steps
evaluation: {every: 250000 steps, episodes: 10}
