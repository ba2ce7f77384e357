"""What the host would run from the project, and keeping programs from changing it."""

from ._guard import Guard, ProjectGuard
from ._paths import Protected
from ._writers import Writer

__all__ = ["Guard", "ProjectGuard", "Protected", "Writer"]
