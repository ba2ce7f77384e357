"""Clean up after a call even if this process is killed in the middle of it."""

import contextlib
import subprocess
from collections.abc import Iterator, Mapping, Sequence


@contextlib.contextmanager
def if_killed(argv: Sequence[str], env: Mapping[str, str]) -> Iterator[None]:
    """Have `argv` run if this process dies before the block ends.

    A shell waits on a pipe that only this process writes to, and so learns of its death whatever
    the cause. It has a session of its own, so that a signal to our process group spares it.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *argv],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=env,
        start_new_session=True,
    ) as janitor:
        try:
            yield
        finally:
            janitor.kill()
