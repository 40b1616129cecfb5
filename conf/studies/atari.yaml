# The thesis's study on Pong and Enduro, at full scale: 120 runs and 30 sources of 10 million steps.
# Each run holds 7 GB of frames, and each source 7 GB on disk. It is work for a cluster.
base:
  - ../dqn_pong_to_enduro.yaml
  - transfer: {method: [buffer, model, double]}
    seeds: 5
grid:
  model: [lit_ertransfer.DQN, lit_ertransfer.DoubleDQN, lit_ertransfer.DQV]
  tasks:
    - {source.env: PongDeterministic-v4, data.env: EnduroDeterministic-v0}
    - {source.env: EnduroDeterministic-v0, data.env: PongDeterministic-v4}
batch_gigabytes: 8
