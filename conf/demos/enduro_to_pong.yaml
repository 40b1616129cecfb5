# Every phase of Enduro to Pong in a few minutes on a CPU. It is far too short to learn either game.
model:
  class_path: lit_ertransfer.DQN
  init_args:
    lr: 1.0e-4
    loss: huber
    clip_value: null
    clip_norm: 10
    target_sync: 1000 steps
    epsilon_start: 1.0
    epsilon_decay: 2000 steps
    learning_starts: 1000
    steps_per_update: 4
data:
  env: PongDeterministic-v4
  actions: [NOOP, FIRE, RIGHT, LEFT, RIGHTFIRE, LEFTFIRE]
  time_limit: 1000
  buffer_size: 3000
source:
  env: EnduroDeterministic-v0
  time_limit: 500
  budget: 3000 steps
transfer:
  method: double
seeds: 1
budget: 3000 steps
evaluation: {every: 1000 steps, episodes: 1}
