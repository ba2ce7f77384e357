"""Let confined programs reach what is allowed, and nothing else.

On Linux the programs of a project share a network that has no way out. Threads of the host process
serve sockets inside it (`gateway.py`), and carry allowed connections to their real destinations
(`outbound.py`). On macOS, which has no such networks, programs are given a proxy (`proxy.py`).
"""
