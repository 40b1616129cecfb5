# Does DQV2, with one torso, learn as well as DQV with two? Both have the thesis's settings.
base:
  transfer: {method: none}
  seeds: 20
grid:
  model: [DQV, DQV2]
  tasks:
    - {data.env: CartPole-v0, budget: 20000 steps}
    - {data.env: Acrobot-v1, budget: 60000 steps}
    - {data.env: MountainCar-v0, budget: 120000 steps}
