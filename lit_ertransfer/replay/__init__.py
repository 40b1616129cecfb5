"""Experience replay, with separate contents for each run."""
