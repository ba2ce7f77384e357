"""Find a project's Compose files, and have Compose resolve them into one model."""
