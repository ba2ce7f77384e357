"""Reduce what Compose and its builders print to outcomes. A line that is not known stays."""

import re

_EVENT = re.compile(r" ?((?:Container|Network|Volume|Image) \S+) +(\w+) *")
_NOISE = re.compile(
    r" ?[0-9a-f]{12}:? (Pulling fs layer|Waiting|Downloading|Verifying Checksum|Download complete"
    r"|Extracting|Pull complete|Already exists).*"
    r"|.*buildx Docker CLI plugin not found.*"
    r"|Sending build context to Docker daemon.*"
    r"| ---> ([0-9a-f]{12}|Using cache|(Running in|Removed intermediate container) [0-9a-f]{12})"
    r"|Removing intermediate container [0-9a-f]{12}|Successfully built [0-9a-f]{12}|"
)
_WARNING = re.compile(r'^time="[^"]*" level=(\w+) msg="(.*)"$', re.MULTILINE)
_CLASSIC_STEP = re.compile(r"Step \d+/\d+ : ")
_CLASSIC_DONE = re.compile(r" ---> [0-9a-f]{12}|Successfully (built|tagged) \S+")
_BUILDKIT = re.compile(r"#(\d+) (.*)")


def tidy_warnings(text: str) -> str:
    """Take the timestamp and quoting off Compose's own log lines."""
    return _WARNING.sub(lambda match: f"{match[1]}: {match[2]}".replace('\\"', '"'), text)


def outcomes(text: str) -> str:
    """Keep each resource's last state, each build step that did not finish, and all else."""
    lines = _unfinished_steps(text.split("\n"))
    last = {event[1]: i for i, line in enumerate(lines) if (event := _EVENT.fullmatch(line))}
    kept = []
    for index, line in enumerate(lines):
        if event := _EVENT.fullmatch(line):
            if last[event[1]] == index:
                kept.append(f"{event[1]} {event[2]}")
        elif not _NOISE.fullmatch(line):
            kept.append(line)
    return tidy_warnings("".join(f"{line}\n" for line in kept))


def without_progress(text: str) -> str:
    """Drop Compose's progress from output that a container's own is mixed with."""
    lines = text.splitlines(keepends=True)
    return tidy_warnings(
        "".join(line for line in lines if not (line[0] == " " and _EVENT.fullmatch(line.rstrip())))
    )


def _unfinished_steps(lines: list[str]) -> list[str]:
    steps = [_BUILDKIT.fullmatch(line) for line in lines]
    done = {"0"} | {s[1] for s in steps if s and re.fullmatch(r"DONE [\d.]+s|CACHED", s[2])}
    failed = {step[1] for step in steps if step and step[2].startswith("ERROR")}
    kept: list[str] = []
    start = None
    for line, step in zip(lines, steps, strict=True):
        if start is None and step and step[1] in done and step[1] not in failed:
            continue
        if _CLASSIC_STEP.match(line):
            start = len(kept)
        elif start is not None and _CLASSIC_DONE.fullmatch(line):
            del kept[start:]
            start = None
        kept.append(line)
    return kept
