# Which transfer helps DQN on CartPole, and how much experience does it take?
#   wandb sweep conf/sweeps/grid.yaml
#   wandb agent ENTITY/lit-ertransfer/SWEEP
project: lit-ertransfer
method: grid
metric: {name: area_ratio, goal: maximize}
parameters:
  transfer.method: {values: [buffer, double]}
  source.transitions: {values: [100, 1000, 10000]}
  model.lr: {values: [3.0e-4, 1.0e-3]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - lit_ertransfer
  - fit
  - --config=conf/dqn_cartpole_buffer.yaml
  # Unpinned, these follow the target's, and each run of the sweep trains its own sources.
  - --source.model=lit_ertransfer.DQN
  - --source.buffer_size=10000
  - --source.batch_size=32
  - ${args}
