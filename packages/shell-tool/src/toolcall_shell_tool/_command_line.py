"""From a command line to what the executor runs."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from toolcall_command_executor import Command, Outcome, find_program
from toolcall_command_executor.managers import Prepared, folders_up
from toolcall_command_executor.tools import Programs
from toolcall_safe_path import Root
from toolcall_spi import InvalidToolCallError

from ._settings import ShellSettings

MAX_BYTES = 120_000  # Linux takes at most 128 KiB in one argument.
_VIRTUAL_ENVIRONMENTS = (".venv", "venv", "env")
# The word at the start of a line, or after an operator and any variables, names a program.
_PROGRAM = re.compile(r"(?:^|[;&|(`\n])[ \t]*+(?>\w++=\S*+[ \t]++)*+(?:time |exec )?([\w.+-]++)")
_MAX_PROGRAMS = 30
# With one of these, the line's exit code is not that of the program that does the work.
_HIDES_FAILURE = re.compile(r"\|&? *(?:head|tail|tee)\b|(?:\|\||;) *(?:true|echo)\b")
# How npm, pnpm, Yarn 4, Yarn 1, Bun and Composer report a registry that wants a login. Yarn 1
# can also report it as a missing package.
_UNAUTHORIZED = re.compile(
    r"code E40[13]|ERR_PNPM_FETCH_40[13]|YN0041|failed \\?\"40[13]|error: GET \S+ - 40[13]"
    r"|URL required authentication|\(40[13]\s+(?:Unauthorized|Forbidden)\)"
    r"|Couldn't find package .{1,300} registry|Received malformed response from registry"
)
_NO_CREDENTIALS = (
    "The shell does not have the user's registry credentials. If that package is private, the "
    "operator can give them to npm_tool or composer with pass_credentials. For any manager, they "
    "can instead put the token of their .npmrc or .yarnrc.yml in a variable and list that in the "
    "project setting pass_env; scripts then see it too."
)


def prepare(line: str, cwd: str, settings: ShellSettings, programs: Programs) -> Prepared:
    """Return the run of a command line. Call it inside `Programs.call`."""
    if len(line.encode(errors="replace")) > MAX_BYTES:
        raise InvalidToolCallError(
            f"command is longer than {MAX_BYTES:,} bytes. Write it to a file and run that."
        )
    programs.managers.check_flags(line)
    root, folder = programs.root, programs.folder(cwd)
    folders = folders_up(root.path, folder)
    environment = _virtual_environment(folders)
    # One that the command itself makes is then used by the rest of the line.
    bins = [(environment or folder / _VIRTUAL_ENVIRONMENTS[0]) / "bin", *_bins(root, folders)]
    path = [str(entry) for entry in bins if os.pathsep not in str(entry)]
    shell = settings.shell_path or ("bash" if find_program("bash", root.path) else "sh")
    env = {"PATH": os.pathsep.join([*path, programs.executor.environment()["PATH"]])}
    if environment:
        env["VIRTUAL_ENV"] = str(environment)
    programs_named = [*dict.fromkeys(_PROGRAM.findall(line))][:_MAX_PROGRAMS]
    command = Command(
        [shell, "-c", "--", line.removeprefix("\ufeff")],
        cwd=folder.relative_to(root.path),
        env=env,
        programs=programs_named,
        # A patch can hold a secret's old value, which is known only by the file that it is in.
        compact=programs.workspace.secrets.mask_patch if "git" in programs_named else None,
        hides_failure=bool(_HIDES_FAILURE.search(line)),
        max_output=settings.max_output_length,
        # A model reuses the paths that it sees, and `.` would be wrong after a `cd`.
        mask_root=False,
    )
    prepared = programs.managers.prepare(command)

    def finish(outcome: Outcome) -> list[str]:
        may_have_failed = not outcome.ok or command.hides_failure
        is_refused = may_have_failed and _UNAUTHORIZED.search(outcome.stdout + outcome.stderr)
        return prepared.finish(outcome) + ([_NO_CREDENTIALS] if is_refused else [])

    return Prepared(prepared.command, finish)


def _virtual_environment(folders: list[Path]) -> Path | None:
    candidates = (folder / name for folder in folders for name in _VIRTUAL_ENVIRONMENTS)
    return next((path for path in candidates if os.path.isfile(path / "pyvenv.cfg")), None)


def _bins(root: Root, folders: list[Path]) -> Iterator[Path]:
    """Yield where npm and Composer put programs, nearest first, whether they exist yet or not."""
    for folder in folders:
        yield folder / "node_modules/.bin"
        binaries = "vendor/bin"
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            config = json.loads(root.trusted.read(folder / "composer.json", 1 << 20))["config"]
            chosen = config.get("bin-dir", "{$vendor-dir}/bin")
            vendor = config.get("vendor-dir", "vendor")
            binaries = str(root.trusted.resolve(folder / chosen.replace("{$vendor-dir}", vendor)))
        yield folder / binaries
