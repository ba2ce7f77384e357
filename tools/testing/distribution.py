"""Lay out an installed distribution by hand, which is quicker than building one."""

import textwrap


def install(site, module, source, **entry_points):
    """Put a module and its `toolcall.tools` entry points in `site`, a folder for `sys.path`."""
    info = site / f"{module}-1.dist-info"
    info.mkdir(parents=True)
    (site / f"{module}.py").write_text(textwrap.dedent(source))
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    lines = (f"{name} = {module}:{target}\n" for name, target in entry_points.items())
    (info / "entry_points.txt").write_text("[toolcall.tools]\n" + "".join(lines))
