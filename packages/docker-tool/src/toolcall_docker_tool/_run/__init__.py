"""Step 3: run what has passed, and look after it while it runs."""
