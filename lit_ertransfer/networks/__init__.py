"""Layers and an optimiser in which each run has its own weights and moments."""
