"""Training a batch of runs: sources, evaluation, checkpoints, logging and results."""
