# How far may the target be from the source? The source's pole has a length of 0.5.
base:
  source: {env: CartPole-v0, model: DQN}
  data: {env: CartPole-v0}
  transfer: {method: [buffer, adaptive]}
  seeds: 20
  budget: 8000 steps
  compile: true
grid:
  model: [DQN, DoubleDQN, DQV]
  shift:
    - {data.physics.length: 0.05}
    - {data.physics.length: 0.25}
    - {data.physics.length: 0.6}
    - {data.physics.length: 1.0}
    - {data.physics.length: 1.6}
    - {data.physics.length: 5.0}
    - {data.physics.reverse_actions: true}
