# How much of the buffer should be transferred? 0, 1, 10, 25, 50 and 100% of 10,000 transitions.
base:
  model: DQN
  transfer: {method: buffer}
  seeds: 20
grid:
  transfer.amount: [0, 100, 1000, 2500, 5000, 10000]
  tasks:
    - {source.env: CartPole-mod, data.env: CartPole-v0, budget: 20000 steps}
    - {source.env: Acrobot-mod, data.env: Acrobot-v1, budget: 60000 steps}
