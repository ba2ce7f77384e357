"""How a `Root` reaches the disk: resolving a path, checking an operation, and carrying it out."""
