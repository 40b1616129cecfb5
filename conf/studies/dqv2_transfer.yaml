# The thesis's Figures 5.4 and 5.5: DQV2 on both CartPole tasks, under its protocol.
base:
  model: DQV2
  transfer: {method: [buffer, model, double]}
  seeds: 20
grid:
  tasks:
    - {source.env: CartPole-mod-literal, data.env: CartPole-v0}
    - {source.env: CartPole-v0, data.env: CartPole-mod-literal}
