"""From YAML and command-line text to checked settings, and from settings to trials."""
