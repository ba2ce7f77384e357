"""Step 1: change a model so that it needs nothing of the host and guards protected paths."""
