"""Lightning callbacks that carry experience or weights from a source into target runs."""
