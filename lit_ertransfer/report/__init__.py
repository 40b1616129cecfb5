"""Tables, figures and a page from stored learning curves. Nothing here imports torch."""
