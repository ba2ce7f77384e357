"""The user's package manager settings, made fit for a sandbox that cannot read their home."""
