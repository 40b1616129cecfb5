# Under which settings does a transferred buffer help DQV on CartPole most?
#   wandb sweep conf/sweeps/bayes.yaml
#   wandb agent ENTITY/lit-ertransfer/SWEEP
project: lit-ertransfer
method: bayes
metric: {name: area_ratio, goal: maximize}
run_cap: 40
parameters:
  model.lr: {distribution: log_uniform_values, min: 1.0e-4, max: 1.0e-2}
  model.epsilon_start: {distribution: uniform, min: 0.05, max: 1.0}
  data.buffer_size: {distribution: q_log_uniform_values, min: 10000, max: 100000, q: 10000}
  data.batch_size: {values: [32, 64, 128]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - lit_ertransfer
  - fit
  - --config=conf/dqv_cartpole_buffer.yaml
  # Unpinned, these follow the target's, and each run of the sweep trains its own sources.
  - --source.model=lit_ertransfer.DQV
  - --source.buffer_size=10000
  - --source.batch_size=32
  - --source.transitions=10000
  - ${args}
