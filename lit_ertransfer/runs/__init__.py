"""The run axis: what a run is, its clocks and random streams, and how a batch of runs steps."""
