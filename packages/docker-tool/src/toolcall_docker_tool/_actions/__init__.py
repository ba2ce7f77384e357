"""One function for each action of the tool. Each takes the call and returns an outcome."""
