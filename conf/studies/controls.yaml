# How much of the thesis's gain is knowledge? Its CartPole protocol and physics, with the controls.
base:
  transfer: {method: [buffer, adaptive, random, same_task, equal_updates]}
  seeds: 20
grid:
  model: [DQN, DoubleDQN, DQV]
  tasks:
    - {source.env: CartPole-mod-literal, data.env: CartPole-v0}
    - {source.env: CartPole-v0, data.env: CartPole-mod-literal}
