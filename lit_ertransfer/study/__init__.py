"""A grid of experiments: its description, its plan of batches, and where those run."""
