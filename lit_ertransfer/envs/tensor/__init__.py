"""Our own tasks, whose dynamics are tensor functions that compile with the step."""
