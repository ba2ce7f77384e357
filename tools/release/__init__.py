"""Tag, build and try out packages. The nox sessions call this."""
