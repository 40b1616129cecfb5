"""Looking at stored sources and results, and moving them to and from other tools."""
