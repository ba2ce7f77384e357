"""What the host would run from the project, and keeping programs from changing it.

The work has three steps, with a folder for each. `_guard` ties them together.

1. `_rules` says which paths are *protected*, and which *pieces* of their files would start a
   program. A piece is one hook, setting, server or task. `Root` refuses to change these paths.
2. `_writers` follows each *writer*, a running program or container, and knows which protected
   paths are read-only for it. A change that no writer could have made is the person's.
3. `_review` compares each other change with the *accepted* version, the last one that was allowed
   to stay. A new piece that nothing vouches for is *set aside*: its file is renamed, and the
   harmless rest takes its place.
"""

from ._guard import Guard, ProjectGuard
from ._rules.paths import Protected
from ._writers.reach import Writer

__all__ = ["Guard", "ProjectGuard", "Protected", "Writer"]
