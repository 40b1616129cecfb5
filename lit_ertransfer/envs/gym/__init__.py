"""Envs from Gymnasium, Atari among them, and our tasks as Gymnasium envs."""
