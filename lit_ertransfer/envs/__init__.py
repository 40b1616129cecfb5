"""Tasks, as TorchRL envs that step every run at once."""
