"""From envs to minibatches: the collector and the DataModule."""
