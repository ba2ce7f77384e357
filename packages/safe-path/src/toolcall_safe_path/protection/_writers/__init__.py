"""Who could have changed a path: `reach` knows a program's mounts, and `saves` their loss."""
