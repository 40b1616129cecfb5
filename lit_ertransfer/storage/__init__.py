"""Sources, checkpoints and trained agents on disk. Reading them never runs code."""
