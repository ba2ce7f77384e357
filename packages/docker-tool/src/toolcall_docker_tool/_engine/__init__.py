"""Talk to Docker: the engine's API for questions, and the docker command for the work."""
