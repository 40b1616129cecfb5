# Does the adaptive method beat the best scratch settings that tuning/scratch.yaml found?
base:
  model: DQN
  source: {model: DQN}
  transfer: {method: [adaptive, random, equal_updates]}
  model.updates_per_step: 8
  seeds: 20
grid:
  tasks:
    - source.env: CartPole-mod
      data.env: CartPole-v0
      model.lr: 3.0e-3
      model.target_sync: 40 steps
      budget: 3000 steps
      evaluation.every: 100 steps
    - source.env: Acrobot-mod
      data.env: Acrobot-v1
      model.lr: 1.0e-3
      model.target_sync: 10 steps
      budget: 6000 steps
      evaluation.every: 250 steps
