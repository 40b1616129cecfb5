# All of the thesis's classic-control work, with consistent physics in the modified tasks.
# Budgets, evaluation intervals and target syncs are the defaults, which are the thesis's.
base:
  transfer: {method: [buffer, model, double]}
  seeds: 5
grid:
  model: [lit_ertransfer.DQN, lit_ertransfer.DoubleDQN, lit_ertransfer.DQV]
  tasks:
    - {source.env: CartPole-mod, data.env: CartPole-v0}
    - {source.env: CartPole-v0, data.env: CartPole-mod}
    - {source.env: Acrobot-mod, data.env: Acrobot-v1}
    - {source.env: Acrobot-v1, data.env: Acrobot-mod}
