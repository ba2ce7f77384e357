"""Git's own files, read without running git, which would obey the project's settings."""
