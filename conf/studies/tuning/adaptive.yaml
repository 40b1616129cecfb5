# The search for the adaptive method's defaults.
base:
  model: {class_path: DQN, init_args: {target_sync: 160 steps}}
  source: {model: DQN}
  transfer: {method: adaptive, baseline: false}
  seeds: [100, 101, 102, 103, 104, 105]
grid:
  transfer.epsilon: [0.3, 0.5, 0.7]
  transfer.share: [0.25, 0.5, 0.75]
  tasks:
    - {source.env: CartPole-mod, data.env: CartPole-v0, budget: 4000 steps, evaluation.every: 200 steps}
    - {source.env: Acrobot-mod, data.env: Acrobot-v1, budget: 12000 steps, evaluation.every: 500 steps}
