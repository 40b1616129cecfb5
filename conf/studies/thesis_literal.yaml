# The thesis's study with the physics that its code ran, and so with those behind its tables.
extends: thesis.yaml
grid:
  tasks:
    - {source.env: CartPole-mod-literal, data.env: CartPole-v0}
    - {source.env: CartPole-v0, data.env: CartPole-mod-literal}
    - {source.env: Acrobot-mod-literal, data.env: Acrobot-v1}
    - {source.env: Acrobot-v1, data.env: Acrobot-mod-literal}
