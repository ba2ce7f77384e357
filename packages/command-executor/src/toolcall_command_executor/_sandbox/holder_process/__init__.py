"""The holder: one small process for a project, which does what a threaded host process cannot.

It enters the project's namespaces, starts each sandbox inside them, makes sockets in the private
network, and changes the mounts of a sandbox that is running. When the host ends, for whatever
reason, it ends every sandbox and then itself.

It runs without site-packages, so this package imports only the standard library and itself.
"""
