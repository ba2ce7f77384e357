"""What the server tells a model before its first call."""

import os

from toolcall_spi import Toolbox

_MAX_PATH_SHOWN = 300

# Each line is said only if the toolbox has all the tools that come with it.
_GUIDANCE = [
    (
        ("file_list", "file_search", "file_read"),
        "Find files with file_list and file_search, and read them with file_read.",
    ),
    (("file_edit", "file_write"), "Change a file with file_edit; make one with file_write."),
    (("file_undo",), "file_undo takes back what any call did to the project's files."),
    (("npm_tool",), "npm_tool installs npm packages and runs their scripts."),
    (("composer",), "composer does the same for PHP."),
    (("docker_tool",), "docker_tool runs the project's Compose stack."),
    (("git",), "git commits, branches and shows history."),
    (("shell",), "shell runs any other command."),
]
_JOB_TOOLS = ("shell_job", "npm_job")


def instructions(box: Toolbox) -> str:
    """Return a few lines on which tool is for what, and on which are missing and why."""
    names = {definition.name for definition in box.definitions()}
    folder = "one project folder" if box.root is None else f"the project folder {box.root}"
    lines = [f"These tools work inside {folder}. Give paths relative to it."]
    lines += [line for needed, line in _GUIDANCE if names.issuperset(needed)]
    jobs = " or ".join(name for name in _JOB_TOOLS if name in names)
    if jobs:
        lines.append(
            "Some hosts abandon a call after a minute, which stops its command. Start a server, "
            f"or a command that may take that long, with {jobs}, and wait for it in shorter calls."
        )
    by_reason: dict[str, list[str]] = {}
    for name, reason in box.left_out().items():
        by_reason.setdefault(reason, []).append(name)
    lines += [f"Missing here: {', '.join(tools)}. {reason}" for reason, tools in by_reason.items()]
    if by_reason:
        lines.append(f"Tell the user if the task needs a missing tool. {path_advice()}")
    # A path may hold bytes that are not UTF-8, which JSON cannot carry.
    return "\n".join(lines).encode(errors="replace").decode()


def path_advice() -> str:
    """Say where programs were looked for, and what to do if one is installed elsewhere."""
    path = os.pathsep.join(os.get_exec_path())
    shown = path if len(path) <= _MAX_PATH_SHOWN else f"{path[:_MAX_PATH_SHOWN]}…"
    return (
        f"Programs are looked for on this PATH: {shown}\n"
        "MCP hosts often give a server a short PATH. `toolcall setup HOST`, run in a terminal that "
        "finds the program, prints a configuration with the full one."
    )
